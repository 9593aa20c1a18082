"""Makes a worktree that has the files as they were at one event of a session."""

import asyncio
from contextlib import closing
from pathlib import Path
from typing import ClassVar, NamedTuple

from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError, WakelineError
from wakeline.runtime.session.log import Session
from wakeline.runtime.snapshots import restore
from wakeline.runtime.snapshots.history import PRUNED, History, repository_named
from wakeline.runtime.snapshots.tracker import Tracker
from wakeline.runtime.workspace import unsmudged, worktrees
from wakeline.tools.system import git, gitfilters, submodules
from wakeline.tools.system.files import spelt
from wakeline.tools.system.snapshots import retention
from wakeline.tools.system.snapshots.entries import Delta
from wakeline.tools.system.snapshots.scanner import Scanner


class Rewound(NamedTuple):
    worktree: v.Worktree
    cwd: Path
    unstored: list[str]


def to_worktree(source: Path, seq: int, home: Path, session_id: str) -> Rewound:
    """The worktree's branch starts at the commit that the source's turn began on."""
    history = History.read(source, home)
    history.check_recorded()
    subject, repository = history.subject, history.repository
    theirs = next(
        (m.worktree for m in history.members if m.worktree and m.root == subject.root), None
    )
    project = Path(theirs.repository) if theirs else subject.root
    if history.remote:
        project = history.remote.checkout(source)
    records, earlier = history.records(subject.root), history.until(seq)
    # The first snapshot is logged late, but shows the files as the session found them.
    then = [pair for pair in records if pair[1].data.order in earlier] or records[:1]
    heads = [r.data.head for _, r in then if not isinstance(r.data, v.RestoreStarted)]
    base = (heads and heads[-1] and git.commit_of(project, heads[-1])) or git.head(project)
    if not base:
        raise UsageError(
            f"--worktree needs a git repository with a commit, and {project} is not one; "
            f"`wakeline undo --to {seq}` restores the files in place"
        )
    filters = theirs.git_filters if theirs else gitfilters.digests(project)
    worktree = worktrees.named(home, session_id, project, base, filters)
    root = Path(worktree.path)
    with repository.writing():
        if (tree := history.tree_after(then)) is None:
            raise WakelineError(f"{subject.id}: {PRUNED}")
        worktrees.add(worktree)
        submodules.check_out(root, project)  # The snapshot holds their files too.
        deltas = _write_tree(history, root, tree)
        retention.keep(repository, session_id, [tree])
    unstored = [spelt(name) for name, delta in deltas.items() if not delta.is_stored]
    return Rewound(worktree, root / subject.cwd.relative_to(subject.root), unstored)


def to_last_snapshot(history: History, root: Path) -> v.Snapshot | None:
    """Give a new worktree the files of its last snapshot, if it has one. It blocks.

    A file that no snapshot holds is then missing or old. In that case this returns an event to
    log, so that the difference is not taken for the user's edit.
    """
    if not (records := history.records(root)):
        return None
    with history.repository.writing():
        if (tree := history.tree_after(records)) is None:
            raise WakelineError(f"{history.subject.id} cannot be restored: a snapshot is missing")
        if all(delta.is_stored for delta in _write_tree(history, root, tree).values()):
            return None
    with closing(Tracker(history, root)) as tracker:
        found = tracker.compare() if tracker.open() else None
        return found and tracker.event(found, history.next_order, ())


async def after_setup(session: Session, home: Path) -> None:
    """Take back what `setup_command` did to restored files. What git ignores stays."""
    history = History.read(session.path, home, session)
    if event := await asyncio.to_thread(to_last_snapshot, history, history.subject.root):
        session.append(event)
        session.seal()


def _write_tree(history: History, root: Path, tree: str) -> dict[str, Delta]:
    with closing(Scanner(history.repository, root, history.home)) as scanner:
        scanner.open()
        deltas = history.repository.diff(scanner.tree, tree)
        restore.write(history.repository, root, deltas)
    return deltas


class Inherited:
    """Collects the trees that a fork's events name."""

    READS: ClassVar[tuple[type[v.Payload], ...]] = (
        v.SnapshotsStarted,
        v.Snapshot,
        v.RestoreStarted,
    )

    def __init__(self) -> None:
        self.repository = ""
        self.trees: dict[str, None] = {}

    def apply(self, event: v.Event) -> None:
        data = event.data
        assert isinstance(data, v.SnapshotsStarted | v.Snapshot | v.RestoreStarted)
        self.repository = self.repository or data.repository
        if not isinstance(data, v.SnapshotsStarted):
            self.trees[data.base] = None
        self.trees[data.tree] = None


def adopt(
    fork: Path, session_id: str, inherited: Inherited, home: Path, rewound: Rewound | None
) -> None:
    """Keep the snapshots that a fork has inherited for as long as the fork's own."""
    repository = repository_named(inherited.repository, fork, home)
    if inherited.trees and repository.folder.is_dir():
        retention.keep(repository, session_id, list(inherited.trees))
    if rewound:
        with Session.open(fork) as session:
            worktrees.ensure(session, rewound.worktree, rewound.cwd)
            unsmudged.write(session, ())  # Snapshots hold files as the user sees them.

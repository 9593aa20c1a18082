"""Makes a new session from a prefix of any log that can be read. The source is never touched."""

from pathlib import Path
from typing import NamedTuple

from wakeline.events import attachments
from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError
from wakeline.events.lock import is_locked
from wakeline.events.messages import new_id
from wakeline.events.reader import Reader
from wakeline.events.store import Store
from wakeline.events.writer import now_ms, write_whole
from wakeline.projections.images import LoggedImages
from wakeline.projections.terms import CurrentTerms
from wakeline.replay.log import Log
from wakeline.replay.rebuild import Rebuilder
from wakeline.replay.salvage import salvage
from wakeline.runtime.snapshots import rewind
from wakeline.runtime.workspace import worktrees
from wakeline.tools.system import git


class Fork(NamedTuple):
    id: str
    path: Path
    cwd: Path
    worktree: str | None
    lost: list[str]  # These parts of the prefix were lost to damage.
    moved_from: str | None  # This is the source's folder, if the fork could not use it.
    unstored: list[str]  # Its worktree lacks these files, which no snapshot holds.
    missing_images: list[attachments.Attachment]


def fork(
    source: Path,
    at: int | None,
    home: Path,
    here: Path,
    cwd: Path | None = None,
    with_files: bool = False,
) -> Fork:
    """Fork a session.

    The fork works in `cwd`, or else in the source's folder, or, if that is gone, in `here`. With
    `with_files`, it works in a new worktree that has the files as they were at the cut.
    """
    source_id = Log(source).id
    terms, inherited, images = CurrentTerms(), rewind.Inherited(), LoggedImages()
    reader = Reader(source, live=is_locked(source.parent))
    rebuilder = Rebuilder(terms, inherited, images)
    kept = salvage(reader, rebuilder, at)
    if at is not None and at > kept.last_seq and not kept.lost:
        raise UsageError(f"there is no seq {at}: the log ends at {kept.last_seq}")
    assert reader.header is not None
    folder, theirs = terms.cwd(reader.header), terms.worktree
    rebuilder.cut()
    rebuilder.add(v.Forked(source_id, str(source), kept.last_seq, kept.head))

    session_id = f"session-{new_id()}"
    rewound = rewind.to_worktree(source, kept.last_seq, home, session_id) if with_files else None
    if rewound:
        rebuilder.add(rewound.worktree)
        cwd = rewound.cwd
    elif cwd is None and theirs and folder:
        cwd = _own_worktree(rebuilder, theirs, home, session_id, folder)
    elif cwd is None and folder and Path(folder).is_dir():
        cwd = Path(folder)
    header = v.Header(v.FORMAT_VERSION, session_id, now_ms(), True, 0, str(cwd or here))
    store = Store(home / "sessions")
    path = store.path_for(header)
    missing = attachments.copy(images.by_id.values(), Store.around(source), store)
    write_whole(path, header, rebuilder.events)
    rewind.adopt(path, session_id, inherited, home, rewound)
    worktree = terms.worktree.path if terms.worktree else None
    moved_from, unstored = None if cwd else folder, rewound.unstored if rewound else []
    return Fork(session_id, path, cwd or here, worktree, kept.lost, moved_from, unstored, missing)


def _own_worktree(
    rebuilder: Rebuilder, theirs: v.Worktree, home: Path, session_id: str, folder: str
) -> Path | None:
    """Give the fork its own worktree from the source's commits. Worktrees are never shared."""
    repository = Path(theirs.repository)
    if not repository.is_dir() or not Path(folder).is_relative_to(theirs.path):
        return None
    base = git.commit_of(repository, f"refs/heads/{theirs.branch}") or theirs.base
    ours = worktrees.named(home, session_id, repository, base, theirs.git_filters)
    rebuilder.add(ours)
    return Path(ours.path, Path(folder).relative_to(theirs.path))

"""Which call wrote each line of a file, across all the sessions of a project.

The file's versions become commits in a scratch repository, and `git blame` does the rest. Each
version before a call has the results of the earlier calls as its parents. So a line is still found
after another session has worked on a different version, as one in a worktree does.

Other agents' histories have no snapshots. `inference.py` attributes the remaining lines to them.
"""

import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from wakeline.events import storage
from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError
from wakeline.events.reader import is_foreign
from wakeline.events.store import Store
from wakeline.projections import catalog
from wakeline.projections.snapshots import CallSite
from wakeline.projections.summary import Summary
from wakeline.replay.blame import inference
from wakeline.replay.blame.edits import RecordedEdit, edits_of
from wakeline.runtime.snapshots.deltas import deltas_of, still_stored
from wakeline.runtime.snapshots.history import read_member, repository_named
from wakeline.tools.system import git
from wakeline.tools.system.files import spelt, workspace_of
from wakeline.tools.system.sandbox.repository import linked_git_folder
from wakeline.tools.system.snapshots import entries
from wakeline.tools.system.snapshots.entries import FILE_LIMIT, Delta
from wakeline.tools.system.snapshots.repository import Repository

_MOST_PARENTS = 50


class Line(Struct):
    line: int
    text: str
    session: str | None = None  # None if no agent wrote it
    seq: int | None = None  # of the call
    turn: int | None = None
    step: int | None = None
    tool: str | None = None
    model: str | None = None
    prompt: str | None = None
    certain: bool = True  # If not, it was written while a command ran, so perhaps by the user.
    inferred: bool = False  # from the text of a recorded edit, and not from snapshots
    format: str | None = None  # of the session's history


class Blame(Struct):
    path: str
    lines: list[Line]
    gaps: list[str]  # why an agent's lines may not be marked


class _Write(NamedTuple):
    summary: Summary
    site: CallSite
    data: v.Snapshot
    delta: Delta
    repository: Repository


def blame(
    file: Path,
    store: Store,
    home: Path,
    logs: set[str] | None = None,
    infer_from: Sequence[Store] = (),
) -> Blame:
    """With `logs`, only the sessions at those paths count as authors.

    Lines that no snapshot explains are looked for in the edits that `infer_from` has recorded.
    """
    path = Path(os.path.realpath(file))
    content = entries.read(path.parent, path.name, entries.stat_of(path.parent, path.name)).content
    if content is None:
        raise UsageError(f"{file} is not a readable file of at most {FILE_LIMIT >> 20} MiB")
    if b"\0" in content[:8000]:
        raise UsageError(f"{file} is binary, so it has no lines")
    gaps: list[str] = []
    summaries = [s for s in catalog.summaries(store, home) if logs is None or s.path in logs]
    writes = _writes(path, summaries, home, gaps)
    texts = content.decode(errors="replace").removesuffix("\n").split("\n") if content else []
    authors = _authors(writes, content) if writes and texts else [None] * len(texts)
    lines = [Line(number, text.removesuffix("\r")) for number, text in enumerate(texts, 1)]
    for line, write in zip(lines, authors, strict=True):
        if write:
            # Nobody else edits the files on a fleet's worker.
            is_certain = write.data.certain or bool(storage.remote_of(Path(write.summary.path)))
            _mark(line, write.summary, write.site, is_certain)
    if infer_from and len(lines) > inference.MOST_LINES:
        gaps.append(f"nothing is inferred for a file of over {inference.MOST_LINES:,} lines")
    elif infer_from and (edits := _recorded_edits(path, catalog.summaries_in(infer_from), gaps)):
        found = inference.authors(
            edits, [line.text for line in lines], _committed(path, len(lines))
        )
        for line, edit in zip(lines, found, strict=True):
            if edit and line.session is None:
                _mark(line, edit.summary, edit.site, False)
                line.inferred = True
    return Blame(spelt(str(path)), lines, gaps)


def _mark(line: Line, summary: Summary, site: CallSite, certain: bool) -> None:
    line.session, line.format, line.seq = summary.id, summary.format, site.seq
    line.turn, line.step, line.tool = site.call.turn, site.call.step, site.call.name
    line.model, line.prompt, line.certain = site.model, site.prompt, certain


def _recorded_edits(path: Path, summaries: list[Summary], gaps: list[str]) -> list[RecordedEdit]:
    """Return the edits of the file in the sessions that have no snapshots, the oldest first."""
    path = in_checkout(path)
    paths = {path, *_earlier_names(path)}
    names, found = {one.name for one in paths}, []
    for summary in sorted(summaries, key=lambda summary: summary.created_at):
        if not any(_may_have(summary, name) for name in names):
            continue
        if is_foreign(summary.format) or not _has_snapshots(summary):
            own = [edit for edit in edits_of(summary, names) if in_checkout(edit.path) in paths]
            gaps += [f"the log of {summary.id} is damaged"] if own and summary.damage else []
            found += own
    # A fork may repeat its source's calls, which then belong to the older session.
    first = {(e.site.call.call_id, e.site.time, e.replacement): e for e in reversed(found)}
    return sorted(first.values(), key=lambda edit: (edit.site.time, edit.site.seq))


def _has_snapshots(summary: Summary) -> bool:
    return catalog.read_entry(Path(summary.path)).facts.has_snapshots


def _committed(path: Path, count: int) -> list[float]:
    """Return the time by which git had each line, since no later edit can have written it."""
    # Attributes could name a program that converts the file, so git is told to run none.
    words = ("--literal-pathspecs", "blame", "--line-porcelain", "--no-textconv", "--", str(path))
    try:
        listing = git.run_on_files(workspace_of(path.parent), *words)
    except git.GitError:
        listing = ""
    times = [
        (int(time) + 1) * 1000.0 for time in re.findall(r"(?m)^committer-time (\d+)$", listing)
    ]
    return times if len(times) == count else [math.inf] * count


def _writes(path: Path, summaries: list[Summary], home: Path, gaps: list[str]) -> list[_Write]:
    """Return the calls that changed the file, under this name or an earlier one, oldest first."""
    path, projects = in_checkout(path), _projects(summaries)
    names, due, writes = {path}, {path, *_earlier_names(path)}, []
    while due:
        names.add(wanted := due.pop())
        for summary in summaries:
            if not _may_have(summary, wanted.name):
                continue
            project = _own_checkout(summary) or projects.get(summary.id)
            if project and wanted.is_relative_to(project):
                name = str(wanted.relative_to(project))
                for write, old_name in _writes_of(summary, name, home, gaps):
                    if old_name is None:
                        writes.append(write)
                    elif project / old_name not in names:
                        due.add(project / old_name)
    # A command seems to have made whatever another session's file tool wrote while it ran.
    sure = {write.delta for write in writes if write.data.certain}
    kept = [write for write in writes if write.data.certain or write.delta not in sure]
    kept.sort(key=lambda write: write.data.order)
    return [write for n, write in enumerate(kept) if not _only_restores(write, kept[:n], names)]


def _only_restores(write: _Write, earlier: list[_Write], names: set[Path]) -> bool:
    """A command such as `git stash pop` or `git checkout` brings back what someone else wrote."""
    if write.data.certain or (after := write.delta.after) is None:
        return False
    if any(after == other.delta.before for other in earlier):
        return True
    if "git" not in write.site.call.arguments:
        return False
    older = f"--min-age={write.site.time // 1000 - 1}"
    words = ("log", "--all", "--max-count=1", older, "--format=%H", f"--find-object={after.id}")
    return bool(_ask_git(min(names), *words, "--", *map(str, names)))


def _writes_of(
    summary: Summary, name: str, home: Path, gaps: list[str]
) -> Iterator[tuple[_Write, str | None]]:
    """Yield each write, with the file's old name if the call only renamed it."""
    member = read_member(Path(summary.path))
    found = [
        (record.site, data)
        for record in member.snapshots.records
        if isinstance(data := record.data, v.Snapshot) and record.site and not record.is_inherited
        if any(change.path == spelt(name) for change in data.files)
    ]
    if member.is_damaged:
        gaps.append(f"the log of {member.id} is damaged")
    if not found:
        return
    repository = repository_named(found[0][1].repository, member.log, home)
    stored = still_stored(repository, [data for _, data in found])
    if len(stored) < len(found):
        gaps.append(f"snapshots of {member.id} are gone")
    found = [(site, data) for site, data in found if data in stored]
    every = deltas_of(repository, stored) or []
    for (site, data), deltas in zip(found, every, strict=True):
        if (delta := deltas.get(name)) and delta.is_stored:
            moved = (
                old for old, other in deltas.items() if delta.after and other == (delta.after, None)
            )
            yield _Write(summary, site, data, delta, repository), next(moved, None)


def _may_have(summary: Summary, basename: str) -> bool:
    return any(os.path.basename(name) == spelt(basename) for name in summary.files_changed)


def _projects(summaries: list[Summary]) -> dict[str, Path]:
    """Return the checkout that each session worked in, or that its worktree was made from."""
    sources = {s.worktree: Path(s.repository) for s in summaries if s.worktree and s.repository}
    found = {}
    for summary in summaries:
        if summary.files_changed and summary.cwd and "\0" not in summary.cwd:
            above = (str(folder) for folder in (Path(summary.cwd), *Path(summary.cwd).parents))
            source = next(filter(None, map(sources.get, above)), None)
            found[summary.id] = in_checkout(source or workspace_of(Path(summary.cwd)))
    return found


def _own_checkout(summary: Summary) -> Path | None:
    """A fleet's session worked on another machine, so the user's checkout stands for its own."""
    if remote := storage.files_of(log := Path(summary.path)):
        with suppress(UsageError):  # It worked on another project.
            return in_checkout(remote.checkout(log))
    return None


def in_checkout(path: Path) -> Path:
    """Return the same path in the main checkout, if it lies in a linked worktree."""
    root = workspace_of(path if path.is_dir() else path.parent)
    folder = linked_git_folder(root)
    is_linked = folder is not None and folder.parents[1].name == ".git"
    return folder.parents[2] / path.relative_to(root) if folder and is_linked else path


def _earlier_names(path: Path) -> list[Path]:
    staged = _ask_git(path, "diff-index", "--cached", "-z", "-M", "--diff-filter=R", "HEAD")
    root, fields = workspace_of(path.parent), staged.split("\0")
    renames = zip(fields[1::3], fields[2::3], strict=True)
    committed = next((root / old for old, new in renames if root / new == path), path)
    words = ("log", "--follow", "-z", "--name-only", "--format=", "--diff-filter=AR", "--")
    found = _ask_git(path, *words, str(committed))
    return [committed, *(root / name for name in found.split("\0") if name)]


def _ask_git(file: Path, *arguments: str) -> str:
    return git.try_run(workspace_of(file.parent), "--literal-pathspecs", *arguments)


def _authors(writes: list[_Write], content: bytes) -> list[_Write | None]:
    """Commit 2n+1 is the file before write n, and 2n+2 the file after it. The last is today's."""
    versions: list[bytes] = []
    for write in writes:
        found = write.repository.blobs([entry.id for entry in write.delta if entry])
        versions += [next(found) if entry else b"" for entry in write.delta]
    stream = []
    for mark, text in enumerate([*versions, content], 1):
        parents = [mark - 1] if mark % 2 == 0 else range(mark - 1, 0, -2)[:_MOST_PARENTS]
        stream.append(b"commit refs/heads/none\nmark :%d\n" % mark)
        stream.append(b"committer %d <> %d +0000\ndata 0\n" % (mark, mark))
        stream += [b"%b :%d\n" % (b"merge" if n else b"from", p) for n, p in enumerate(parents)]
        stream.append(b"M 100644 inline file\ndata %d\n%b\n" % (len(text), text))
    with writes[0].repository.scratch() as scratch:
        scratch.git("fast-import", "--quiet", feed=b"".join(stream))
        rows = scratch.git("blame", "--line-porcelain", "HEAD", "--", "file").split(b"\n")
    marks = [int(row[10:]) for row in rows if row.startswith(b"committer ")]
    return [None if mark % 2 else writes[mark // 2 - 1] for mark in marks]

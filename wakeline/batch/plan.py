"""Turns a batch file into checked tasks, and finds the sessions that they already have.

A batch keeps no state of its own. A session's id is a UUID that is made of a digest of its row, the
batch's generation and a digest of the file's path, so a listing of the store tells which
generations there are and which sessions belong to each.
"""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple, TypeVar

from msgspec import structs

from wakeline.batch import hosting, rows
from wakeline.batch.executor import Batch, Executor, Place
from wakeline.batch.rows import Findings, Row
from wakeline.batch.task import Task
from wakeline.events import disk
from wakeline.events.errors import Conflict, SessionBusy, UsageError, WakelineError, describe
from wakeline.events.lock import Lock
from wakeline.events.store import name_of
from wakeline.projections import catalog
from wakeline.projections.tree import Tree
from wakeline.runtime.config.providers import SCRIPT
from wakeline.tools.system.files import workspace_of

T = TypeVar("T")

_FIRST_GENERATION = 0x8000  # It stands where a UUID has its variant.
_URL = re.compile(r"[\w+]+://|[\w.-]+@[\w.-]+:")


class BadFile(UsageError):
    def __init__(self, faults: Sequence[str]) -> None:
        super().__init__("; ".join(faults))
        self.faults = faults


class Choices(NamedTuple):
    """What the command line says. The folder, model and role are for rows that name none."""

    folder: Path
    model: str | None = None
    role: str | None = None
    budget_usd: float | None = None
    fresh: bool = False


@contextmanager
def exclusively(path: Path, home: Path) -> Iterator[None]:
    """Keep a second copy of the command away, since it would have a budget of its own."""
    disk.make_private_dirs(folder := home / "locks" / f"batch-{_digest_of(path)}")
    try:
        lock = Lock(folder)
    except SessionBusy:
        raise Conflict(f"another process is running {path}; wait for it, or stop it") from None
    try:
        yield
    finally:
        lock.release()


def prepare(path: Path, choices: Choices, executor: Executor) -> tuple[Batch, list[str]]:
    """Return the batch and the warnings about it, or raise `BadFile`. Nothing is started."""
    faults, warnings = Findings(path), Findings(path)
    folder = Path(os.path.realpath(path)).parent
    written = list(rows.read(path, faults, warnings))
    found = [_anchored(row, folder, choices) for row in written]
    if not (found or faults.said()):
        raise UsageError(f"{path} has no tasks")
    logs = {name_of(log): log for log in executor.store().names()}
    name = _batch_name(_digest_of(path), [*logs, *executor.submitted()], choices.fresh)
    stored = {id_: catalog.tree_of(Path(log)) for id_, log in logs.items() if id_.endswith(name)}
    checker, placed, tasks = _Checker(executor, faults, warnings), executor.placed(name, stored), []

    def has_sessions_in(default: Path) -> bool:
        moved = choices._replace(folder=default)
        anchored = [_anchored(row, folder, moved) for row in written if not row.project]
        return any(session in stored or session in placed for session in _sessions(anchored, name))

    if (stored or placed) and not has_sessions_in(choices.folder):
        for earlier in filter(has_sessions_in, _earlier_folders(choices.folder, stored, placed)):
            raise UsageError(
                f"the tasks of {path} were started in {earlier}, and here each would be a new "
                "task; run this command there to continue them, or give --fresh to start them "
                "all again"
            )
    for row, label, session in zip(found, _labels(found), _sessions(found, name), strict=True):
        # A ref may have moved or gone since its task started, and a finished task needs nothing.
        tree, place = stored.get(session), placed.get(session)
        if is_finished := tree is not None and hosting.is_finished(tree):
            place = place or Place(row.project or "", "", None)
        if place := place or checker.place_of(row._replace(ref=None) if tree else row):
            task = Task(
                session=session,
                prompt=row.prompt,
                **place._asdict(),
                workflow=row.workflow,
                model=row.model or _absolute_model(choices.model, choices.folder),
                role=row.role or choices.role,
                id=label,
                batch=name,
            )
            if not is_finished:
                checker.check(row, task)
            tasks.append(task)
    if said := faults.said():
        raise BadFile(said)
    return Batch(name, tasks, stored, choices.budget_usd), warnings.said()


def _earlier_folders(
    current: Path, stored: Mapping[str, Tree], placed: Mapping[str, Place]
) -> list[Path]:
    """Return the folders of the current repository in which the batch may have been run."""
    inside = {place.folder for place in placed.values()}
    for summary in (tree.summary for tree in stored.values()):
        if summary.cwd and summary.worktree:
            inside.add(os.path.relpath(summary.cwd, summary.worktree))
    return [workspace_of(current) / folder for folder in sorted(inside)]


def _digest_of(path: Path) -> str:
    return sha256(os.fsencode(os.path.realpath(path))).hexdigest()[:12]


def _batch_name(digest: str, sessions: Sequence[str], fresh: bool) -> str:
    """A generation exists once a task has a log or is in the fleet's queue."""
    pattern = re.compile(rf"session-[0-9a-f-]{{18}}-([0-9a-f]{{4}})-{digest}")
    known = [int(found[1], 16) for found in map(pattern.fullmatch, sessions) if found]
    generation = max(known) + fresh if known else _FIRST_GENERATION
    return f"{generation:x}-{digest}"


def _anchored(row: Row, folder: Path, choices: Choices) -> Row:
    """Make the row's paths absolute. `folder` holds the file."""
    project = row.project or str(choices.folder)
    if not _URL.match(project):
        project = os.path.realpath(folder / os.path.expanduser(project))
    return row._replace(project=project, model=_absolute_model(row.model, folder))


def _absolute_model(model: str | None, folder: Path) -> str | None:
    provider, _, script = (model or "").partition("/")
    if provider == SCRIPT and script:
        return f"{SCRIPT}/{os.path.abspath(folder / os.path.expanduser(script))}"
    return model


def _labels(found: Sequence[Row]) -> Iterator[str]:
    """A row without an id goes by its number among the tasks."""
    taken = {row.id for row in found}
    for number, row in enumerate(found, 1):
        label = str(number)
        while label in taken:
            label = f"row-{label}"
        yield row.id or label


def _sessions(found: Sequence[Row], batch: str) -> Iterator[str]:
    """A row's place in the file does not count, except among rows that are the same."""
    seen: Counter[tuple[str | None, ...]] = Counter()
    for row in found:
        content = (row.prompt, row.id, row.workflow, row.project, row.ref, row.model, row.role)
        seen[content] += 1
        text = "\0".join([batch, str(seen[content]), *(part or "" for part in content)])
        digits = sha256(os.fsencode(text)).hexdigest()
        yield f"session-{digits[:8]}-{digits[8:12]}-8{digits[12:15]}-{batch}"


class _Checker:
    """Asks the executor about each row. Rows that differ only in their prompt share an answer."""

    def __init__(self, executor: Executor, faults: Findings, warnings: Findings) -> None:
        self._executor, self._faults, self._warnings = executor, faults, warnings
        self._places: dict[object, Place | str] = {}
        self._checks: dict[object, Sequence[str] | str] = {}

    def place_of(self, row: Row) -> Place | None:
        key = (row.project or "", row.ref)
        return self._ask(row, self._places, key, lambda: self._executor.locate(*key))

    def check(self, row: Row, task: Task) -> None:
        key = structs.replace(task, session="", prompt="", id=None)
        for warning in self._ask(row, self._checks, key, lambda: self._executor.check(task)) or ():
            self._warnings.add(row.line, warning)

    def _ask(
        self, row: Row, answers: dict[object, T | str], key: object, ask: Callable[[], T]
    ) -> T | None:
        """An answer that is text is a fault."""
        if key not in answers:
            try:
                answers[key] = ask()
            except (WakelineError, OSError) as error:
                answers[key] = describe(error)
        if isinstance(answer := answers[key], str):
            self._faults.add(row.line, answer)
            return None
        return answer

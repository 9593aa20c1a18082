"""Lists what takes space in the home, and removes what the user's choices allow.

Each removal holds the lock of what it removes, so that nobody starts to use it meanwhile.
"""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct

from wakeline.events import attachments
from wakeline.events.errors import SessionBusy, WakelineError
from wakeline.events.lock import LOCK_NAME, Lock, is_locked, try_lock
from wakeline.events.reader import Reader
from wakeline.events.store import Store, is_in_store
from wakeline.projections import catalog, tree
from wakeline.projections.cache import stamp_of
from wakeline.projections.state import Overview
from wakeline.projections.summary import Summary
from wakeline.runtime.host import folders, unused_images
from wakeline.runtime.session.log import Session
from wakeline.runtime.workspace import worktrees
from wakeline.runtime.workspace.commands import SCRATCH, cache_of
from wakeline.tools.system.snapshots import retention
from wakeline.tools.system.snapshots.repository import Repository

Kind = Literal["tmp", "worktree", "output", "log", "snapshots", "packages", "index", "images"]

RECENT = "it was used too recently"
_RUNNING = "its session is running"
_FINISHED = ("completed", "failed", "cancelled")
_PATIENCE = 0.1  # seconds; status readers hold a session's lock for a moment


class Choices(NamedTuple):
    before: float | None = None  # Only what was last used before this time is removed.
    caches: bool = False
    logs: bool = False  # It has no effect without `before`.
    dry_run: bool = False

    def covers(self, kind: Kind) -> bool:
        if kind in ("log", "output", "images"):
            return self.logs and self.before is not None
        if kind == "snapshots":
            return self.before is not None
        return self.caches or kind in ("tmp", "worktree")


class Item(Struct):
    session: str | None  # A cache belongs to no session.
    path: str
    kept_because: str | None
    kind: Kind
    bytes: int


class Cleaner:
    def __init__(self, home: Path, choices: Choices) -> None:
        self._home, self._choices = home, choices
        self._store = Store(home / "sessions")
        # The stamps are taken first, so that any change after a summary was made is noticed.
        self._stamps = {name: stamp_of(name) for name in self._store.names()}
        # Nothing can be created below the null device, so a dry run saves no cache of summaries.
        listed = catalog.summaries(self._store, Path(os.devnull) if choices.dry_run else home)
        # A loose file has no folder of its own, and the folder around it must never be removed.
        self._sessions = [summary for summary in listed if is_in_store(Path(summary.path))]
        self._running = [summary for summary in self._sessions if is_locked(_folder(summary))]

    def run(self) -> Iterator[Item]:
        """Temp folders go first, because git needs some free space to remove a worktree."""
        trees = [(members, self._is_recent(members)) for members in _trees(self._sessions)]
        for members, is_recent in trees:
            for member in members:
                yield from self._temp_folders(member, is_recent)
        removed: set[str] = set()
        for members, is_recent in trees:
            for item in self._worktrees_and_logs(members, is_recent):
                removed |= set() if item.kept_because else {item.path}
                yield item
        yield from self._images(removed)
        named = {_folder(summary).name for summary in self._sessions}
        for path in _listing(self._home / "worktrees"):
            if path.name not in named:
                yield _item("worktree", path.name, path, "its session has no log here")
        recent = {_folder(m).name: is_recent for members, is_recent in trees for m in members}
        for folder in filter(Path.is_dir, _listing(self._home / "snapshots")):
            yield from self._snapshots(Repository(folder), recent)
        yield from self._package_caches()
        yield from self._indexes()

    def _is_old(self, moment: float) -> bool:
        return self._choices.before is None or moment < self._choices.before

    def _is_recent(self, members: list[Summary]) -> bool:
        """A file's time counts too, since a log that was just imported holds old events."""
        if self._choices.before is None:
            return False
        times = [member.updated_at.timestamp() for member in members]
        times += [folders.measure(Path(member.path)).modified for member in members]
        return not self._is_old(max(times))

    def _attempt(self, items: list[Item], remove: Callable[[], None]) -> list[Item]:
        """Remove the items together, unless one of them is to be kept or this is a dry run."""
        if not self._choices.dry_run and not any(item.kept_because for item in items):
            try:
                remove()
            except (OSError, WakelineError) as error:
                reason = _RUNNING if isinstance(error, SessionBusy) else str(error)
                for item in items:
                    item.kept_because = reason if os.path.lexists(item.path) else None
        return items

    def _check_unchanged(self, summary: Summary) -> None:
        if stamp_of(summary.path) != self._stamps.get(summary.path):
            raise WakelineError("its session has just been used")

    def _temp_folders(self, summary: Summary, is_recent: bool) -> Iterator[Item]:
        for path in _scratch_of(summary):
            reason = _RUNNING if is_locked(path.parent) else RECENT if is_recent else None
            if reason is None and self._choices.before is None and _has_pending_call(summary):
                reason = "a call that has not run yet may need it; use --older-than"
            item = _item("tmp", path.parent.name, path, reason)
            yield from self._attempt([item], partial(self._remove_temp_folder, summary, item))

    def _remove_temp_folder(self, summary: Summary, item: Item) -> None:
        """The lock is held only for a rename, since a running parent may want to wake its child."""
        path = Path(item.path)
        with _locked(summary):
            self._check_unchanged(summary)
            aside = path.rename(path.with_name(f"{SCRATCH}.{os.urandom(4).hex()}"))
        item.path = str(aside)  # It stays there if the removal fails.
        folders.remove(aside)
        item.path = str(path)

    def _worktrees_and_logs(self, members: list[Summary], is_recent: bool) -> Iterator[Item]:
        owners = [member for member in members if self._worktree_of(member).exists()]
        if not self._choices.covers("log"):
            reason: str | None = "logs are removed only with --logs"
        else:
            reason = RECENT if is_recent else self._why_keep_logs(members, owners)
        logs = [item for member in members for item in _log_items(member, reason)]
        if reason is None:
            together = [self._worktree_item(owner, None) for owner in owners] + logs
            yield from self._attempt(together, lambda: self._remove_tree(members, owners))
            return
        for owner in owners:
            yield from self._finished_worktree(owner, is_recent)
        yield from logs

    def why_needed(self, owner: Summary, is_recent: bool = False) -> str | None:
        """Say why a session's worktree must stay, whatever it holds."""
        if owner.status not in _FINISHED:
            return f"its session is {owner.status}"
        if is_locked(_folder(owner)):
            return _RUNNING
        if is_recent:
            return RECENT
        if tree.has_work(catalog.tree_of(Path(owner.path))):
            return "its session has work left"
        return self._why_in_use(owner)

    def _finished_worktree(self, owner: Summary, is_recent: bool) -> list[Item]:
        reason = self.why_needed(owner, is_recent) or self._unsaved_work(owner)

        def remove() -> None:
            with Session.open(Path(owner.path), patience=_PATIENCE) as session:
                self._check_unchanged(owner)
                remove_worktree(session)

        return self._attempt([self._worktree_item(owner, reason)], remove)

    def _worktree_of(self, summary: Summary) -> Path:
        return self._home / "worktrees" / _folder(summary).name

    def _worktree_item(self, owner: Summary, reason: str | None) -> Item:
        return _item("worktree", _folder(owner).name, self._worktree_of(owner), reason)

    def _why_in_use(self, owner: Summary) -> str | None:
        path = self._worktree_of(owner)
        if (owner.worktree or _left_worktree(owner)) != str(path):
            return "its session does not name it"
        if not owner.worktree and Path(owner.cwd or "/").is_relative_to(path):
            return "its session has it as an ordinary folder, which a resume would not make again"
        if any(Path(other.cwd or "/").is_relative_to(path) for other in self._running):
            return "a session is running in it"
        return None

    def _unsaved_work(self, owner: Summary) -> str | None:
        try:
            return worktrees.unsaved_work(self._worktree_of(owner))
        except WakelineError as error:
            return str(error)

    def _why_keep_logs(self, members: list[Summary], owners: list[Summary]) -> str | None:
        for member in members:
            folder = _folder(member)
            if is_locked(folder):
                return f"{folder.name} is running"
            if member.status in ("waiting", "damaged"):  # Damage may hide a question or a child.
                return f"{folder.name} is {member.status}"
            if folder.resolve() != folder:
                return f"{folder.name} is linked from another place"
        for owner in owners:
            if reason := self._why_in_use(owner) or self._unsaved_work(owner):
                return f"the worktree of {_folder(owner).name} is kept: {reason}"
        return None

    def _remove_tree(self, members: list[Summary], owners: list[Summary]) -> None:
        with ExitStack() as stack:
            opened = []
            for member in members:
                if member in owners:
                    session = Session.open(Path(member.path), patience=_PATIENCE)
                    opened.append(stack.enter_context(session))
                else:
                    stack.enter_context(_locked(member))
                self._check_unchanged(member)
            for session in opened:
                remove_worktree(session)
            for member in members:
                _remove_session(Path(member.path))

    def _images(self, removed: set[str]) -> Iterator[Item]:
        """There is an item for the images that no log needs any more, and one for the rest."""
        folder, before = attachments.folder_of(self._store), self._choices.before
        if not folder.is_dir():
            return
        reason, unused = "images are removed only with --logs", list[Path]()
        if before is not None and self._choices.covers("images"):
            try:
                reason, unused = RECENT, unused_images.find(self._store, before, removed)
            except WakelineError as error:
                reason = str(error)
        total = folders.measure(folder).bytes
        freed = sum(folders.measure(path).bytes for path in unused)
        if unused and before is not None:
            item = Item(None, str(folder), None, "images", freed)
            yield from self._attempt([item], partial(unused_images.remove, unused, before))
        yield Item(None, str(folder), reason, "images", total - freed)

    def _snapshots(self, repository: Repository, recent: dict[str, bool]) -> Iterator[Item]:
        """Each project gets an item for what is removed, and one for what stays."""
        path, total = str(repository.folder), folders.measure(repository.folder).bytes
        if self._choices.before is None:
            yield Item(
                None, path, "snapshots are removed only with --older-than", "snapshots", total
            )
            return
        lists = retention.lists(repository)
        # A session of another store is judged by when it last took a snapshot.
        kept = [one for one in lists if recent.get(one.name, not self._is_old(one.stat().st_mtime))]
        if kept == lists and lists:
            yield Item(None, path, RECENT, "snapshots", total)
            return
        needed = retention.bytes_needed(repository, kept)
        old = Item(None, path, None, "snapshots", max(total - needed, 0))
        yield from self._attempt([old], lambda: retention.prune(repository, set(lists) - set(kept)))
        if kept:
            yield Item(None, path, RECENT, "snapshots", needed)

    def _package_caches(self) -> Iterator[Item]:
        in_use = set(self._caches_in_use()) if self._choices.caches else set()
        for path in _listing(self._home / "cache" / "packages"):
            yield from self._cache("packages", path, path in in_use, folders.remove)

    def _caches_in_use(self) -> Iterator[Path]:
        for log in self._store.logs():  # They are listed again, since a session may have started.
            if is_locked(log.parent):
                catalog.fold_log(Reader(log, live=True), seen := Overview())
                if worktree := seen.terms.worktree:
                    yield cache_of(self._home, Path(worktree.repository))
                elif seen.terms.latest and seen.terms.latest.workspace:
                    yield cache_of(self._home, Path(seen.terms.latest.workspace))

    def _indexes(self) -> Iterator[Item]:
        for path in _listing(self._home / "cache"):
            if path.name != "packages" and any(p.suffix != ".lock" for p in _listing(path)):
                yield from self._cache("index", path, False, _empty_index)

    def _cache(
        self, kind: Kind, path: Path, is_in_use: bool, remove: Callable[[Path], None]
    ) -> list[Item]:
        extent = folders.measure(path)
        if not self._choices.caches:
            reason: str | None = "caches are removed only with --caches"
        elif is_in_use:
            reason = "a running session uses it"
        else:
            reason = None if self._is_old(extent.modified) else RECENT
        item = Item(None, str(path), reason, kind, extent.bytes)
        return self._attempt([item], lambda: remove(path))


def _item(kind: Kind, session: str, path: Path, reason: str | None) -> Item:
    return Item(session, str(path), reason, kind, folders.measure(path).bytes)


def _log_items(summary: Summary, reason: str | None) -> Iterator[Item]:
    folder = _folder(summary)
    if (output := folder / "output").exists():
        yield _item("output", folder.name, output, reason)
    rest = folders.measure(folder, without=[output, *_scratch_of(summary)])
    yield Item(folder.name, str(folder), reason, "log", rest.bytes)


def _folder(summary: Summary) -> Path:
    return Path(summary.path).parent


@contextmanager
def _locked(summary: Summary) -> Iterator[None]:
    lock = Lock(_folder(summary), _PATIENCE)
    try:
        yield
    finally:
        lock.release()


def _listing(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []


def _scratch_of(summary: Summary) -> list[Path]:
    """Return a session's temp folder, and any that an interrupted removal left."""
    return [path for path in _listing(_folder(summary)) if path.stem == SCRATCH]


def _has_pending_call(summary: Summary) -> bool:
    """Return whether a call waits for its answer, or has it and waits for a resume."""
    if summary.status != "paused":
        return summary.status == "waiting"
    return catalog.is_open(Path(summary.path))


def _trees(sessions: list[Summary]) -> list[list[Summary]]:
    """Group the sessions that are tied together. A tie counts even if only one log records it."""
    groups = {summary.id: [summary.id] for summary in sessions}
    for summary in sessions:
        for other in (summary.parent, *(child.id for child in summary.children)):
            if other and groups.setdefault(other, [other]) is not groups[summary.id]:
                smaller, larger = sorted((groups[other], groups[summary.id]), key=len)
                larger += smaller
                groups |= dict.fromkeys(smaller, larger)
    trees: dict[str, list[Summary]] = {}
    for summary in sessions:
        trees.setdefault(groups[summary.id][0], []).append(summary)
    return list(trees.values())


def _left_worktree(summary: Summary) -> str | None:
    """Return the path of the worktree that a session has left with `resume --cwd`."""
    catalog.fold_log(Reader(Path(summary.path)), seen := Overview())
    return seen.terms.last_worktree.path if seen.terms.last_worktree else None


def remove_worktree(session: Session) -> None:
    worktree = session.state.terms.last_worktree
    assert worktree is not None
    folders.make_removable(Path(worktree.path))
    worktrees.remove(session, worktree)


def _remove_session(log: Path) -> None:
    """The log goes last, so that the next `clean` still finds a folder that is half removed."""
    folder = log.parent
    last = [log, folder / LOCK_NAME]
    for path in [*(path for path in folder.iterdir() if path not in last), *last]:
        folders.remove(path)
    folder.rmdir()


def _empty_index(folder: Path) -> None:
    """The lock files stay, since a query may be waiting for one."""
    with ExitStack() as stack:
        for lock in folder.glob("*.lock"):
            if not try_lock(stack.enter_context(lock.open("rb")).fileno(), fcntl.LOCK_EX):
                raise WakelineError("a query is using it")
        for path in _listing(folder):
            if path.suffix != ".lock":
                folders.remove(path)

"""Completes the record of the files after a host, or an undo, was killed."""

import asyncio
import os
from contextlib import ExitStack, closing, suppress
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.events.errors import SessionBusy
from wakeline.events.lock import is_locked
from wakeline.events.messages import Call
from wakeline.events.store import Store
from wakeline.projections.activity import written_path
from wakeline.projections.snapshots import CallSite
from wakeline.runtime.session import recovery
from wakeline.runtime.session.log import Session
from wakeline.runtime.snapshots import restore
from wakeline.runtime.snapshots.history import History, Member
from wakeline.runtime.snapshots.tracker import Difference, Tracker
from wakeline.tools import registry
from wakeline.tools.builtin.bash import BASH, DEFAULT_TIMEOUT
from wakeline.tools.system.files import spelt
from wakeline.tools.system.git import GitError
from wakeline.tools.system.snapshots import entries, retention
from wakeline.tools.system.snapshots.scanner import TooLarge

_LONGEST_CALL = 3600  # seconds
_COARSEST_TIME = 2000  # milliseconds by which a file's time may be rounded down
_SLACK = 600  # seconds; a disk's clock may be ahead


async def recover(session: Session, root: Path, home: Path, is_enabled: bool) -> None:
    finish_restore(session, home)
    if is_enabled:
        history = History.read(session.path, home, session)
        # If these fail, the recorder fails in the same way, and says why.
        with suppress(GitError, OSError, TooLarge, SessionBusy):
            await log_interrupted(session, history, root)


def finish_restore(session: Session, home: Path) -> None:
    """Finish an undo, a redo or a merge that was killed, if there is one."""
    if started := session.state.snapshots.open_restore:
        history = History.read(session.path, home, session)
        try:
            with history.repository.writing():
                restore.finish(session, history)
            session.notify(f"finished the {started.action} that was interrupted")
        except restore.Abandoned as error:
            session.notify(str(error))


async def log_interrupted(opened: Session, history: History, root: Path) -> bool:
    """Log the changes of each interrupted call in its session. Returns whether there was one."""
    calls = interrupted_calls(history, root, opened.path)
    with ExitStack() as stack:
        sessions = {opened.path: opened}
        for log in dict.fromkeys(member.log for member, _ in calls):
            if log not in sessions:
                sessions[log] = stack.enter_context(Session.open(log))
            await recovery.stop_leftovers(sessions[log])
        found = await asyncio.to_thread(snapshots_of, history, calls, root) if calls else []
        for member, _, snapshot in found:
            sessions[member.log].append(snapshot)
            sessions[member.log].seal()
    return bool(found)


def interrupted_calls(
    history: History, root: Path, own_log: Path | None = None
) -> list[tuple[Member, CallSite]]:
    """Return the calls that could write, and whose host died before it took their snapshot."""
    starts = [r.time for _, r in history.records(root) if isinstance(r.data, v.SnapshotsStarted)]
    calls = [
        (member, site)
        for member in history.members
        if starts and member.root == root and not history.remote
        for site in member.snapshots.unfinished.values()
        if site.time >= starts[-1] and (member.log == own_log or not is_locked(member.log.parent))
    ]
    tools = registry.available() if calls else {}
    return [
        (member, site)
        for member, site in calls
        if (tool := tools.get(site.call.name)) is None or tool.writes_anywhere or _target(site)
    ]


def snapshots_of(
    history: History, calls: list[tuple[Member, CallSite]], root: Path
) -> list[tuple[Member, CallSite, v.Snapshot]]:
    """Take a snapshot now, and share out what differs among the calls. The rest is from outside."""
    targets = {site: _name_in(member, site) for member, site in calls}
    began = (min(site.time for _, site in calls) - _COARSEST_TIME) * 1_000_000
    with closing(Tracker(history, root)) as tracker:
        if not (root.is_dir() and tracker.open([name for name in targets.values() if name])):
            return []
        found = tracker.compare(began) or Difference(tracker.tree, tracker.tree, {})
    earlier = (record.data for _, record in reversed(history.records(root)))
    tracker.head = next(data.head for data in earlier if not isinstance(data, v.RestoreStarted))
    left, orders, events = dict(found.files), count(history.next_order), []
    by_others = _changed_by_other_sessions(history, root, min(site.time for _, site in calls))
    for member, site in sorted(calls, key=lambda pair: targets[pair[1]] is None):
        names = [n for n in left if targets[site] in (None, n) and spelt(n) not in by_others]
        names = _changed_before_timeout(member, site, names)
        snapshot = tracker.event(found, next(orders), names, site.call.call_id)
        events.append((member, site, replace(snapshot, certain=False, interrupted=True)))
        for name in names:
            del left[name]
    return [*events, (*calls[0], tracker.event(found, next(orders), left))] if left else events


def _changed_by_other_sessions(history: History, root: Path, since: int) -> set[str]:
    """Return the files that are known to have changed later, by the snapshots of other sessions."""
    store, ours = Store.around(history.subject.log), {member.id for member in history.members}
    lists = retention.lists(history.repository)
    ids = (path.name for path in lists if path.stat().st_mtime * 1000 >= since - _COARSEST_TIME)
    logs = filter(None, (store.log_of(one) for one in ids if one not in ours))
    return {
        change.path
        for log in logs
        for _, record in History.read(log, history.home).records(root)
        if record.time > since and not isinstance(record.data, v.SnapshotsStarted)
        for change in record.data.files
    }


def _changed_before_timeout(member: Member, site: CallSite, names: list[str]) -> list[str]:
    """The user may have worked for days since. What was written after the time-out is theirs."""
    limit = (jsontext.as_object(site.call.arguments) or {}).get("timeout_sec")
    usual = DEFAULT_TIMEOUT if site.call.name == BASH.name else _LONGEST_CALL
    seconds = limit if isinstance(limit, int | float) else usual
    ended = member.snapshots.last_time / 1000 if site.is_job else site.time / 1000 + seconds
    deadline = ended + _SLACK
    times = {name: entries.stat_of(member.root, name) for name in names}
    return [
        name
        for name, found in times.items()
        if not found or max(found.st_mtime, found.st_ctime) <= deadline
    ]


def _target(site: CallSite) -> str | None:
    return written_path(Call(site.call.call_id, site.call.name, site.call.arguments))


def _name_in(member: Member, site: CallSite) -> str | None:
    path = _target(site)
    return path and os.path.relpath(os.path.realpath(member.cwd / path), member.root)

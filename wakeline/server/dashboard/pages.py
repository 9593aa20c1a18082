"""Computes the content of the pages about the whole store. These functions block."""

import os
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from wakeline.events import vocabulary as v
from wakeline.events.errors import NotFound, UsageError, WakelineError
from wakeline.events.reader import Reader
from wakeline.projections import catalog
from wakeline.projections.cache import Stamp, stamp_of
from wakeline.projections.family import WORKER
from wakeline.projections.summary import Child, Summary
from wakeline.replay.changes import changes as changes_of
from wakeline.replay.labels import describe, is_feed
from wakeline.replay.search import search
from wakeline.replay.usage.costs import priced
from wakeline.runtime.config import loader
from wakeline.server.dashboard import diffs
from wakeline.server.dashboard.questions import cards
from wakeline.server.hub import Hub
from wakeline.tools.sightline.report import faults, scoped_rules
from wakeline.tools.sightline.survey import survey
from wakeline.tools.system.files import workspace_of

Query = Mapping[str, str]
_ROWS = 50  # of a list, until more are asked for


class Dispatched(NamedTuple):
    worker: Child
    session: Summary
    time: int
    lines: list[str]  # There is one line while the worker runs, and two after it ends.
    files: list[str]


def number(query: Query, name: str, default: int) -> int:
    given = query.get(name) or str(default)
    if not (given.isdecimal() and len(given) < 10):
        raise UsageError(f"`{name}` must be a whole number below a billion")
    return int(given)


def sessions(hub: Hub, query: Query) -> dict[str, Any]:
    text, status = query.get("q", "").strip(), query.get("status", "")
    limit, everything = number(query, "n", _ROWS) or _ROWS, hub.catalog.look().summaries
    nested = {child.id for s in everything for child in s.children if child.id != s.id}
    # A run that a conversation started is worth a row of its own; a subagent is not.
    listed = [s for s in everything if s.id not in nested or s.nodes]
    rows = [s for s in listed if status in ("", s.status) and _is_named(s, text.casefold())]
    found = None
    if text:
        found = search([hub.store], text, statuses=[status] if status else (), limit=limit)
    return {
        "q": text,
        "status": status,
        "limit": limit,
        "counts": Counter(s.status for s in listed),
        "rows": priced(rows[:limit], everything),
        "found": found,
        "more": len(rows) > limit or bool(found and found.more),
    }


def new(hub: Hub, query: Query) -> dict[str, Any]:
    project, problem = query.get("project") or str(hub.project), None
    loaded = loader.defaults()
    try:
        # The user's config is kept if the project's fails to load.
        loaded = loader.load(hub.options.home, None)
        workspace = workspace_of(Path(_folder(project)))
        loaded = loader.load(hub.options.home, workspace, trusted=hub.options.trust)
    except WakelineError as error:
        problem = str(error)
    workflows = sorted(loaded.all_workflows().values(), key=lambda w: w.workflow != "chat")
    everything, config = hub.catalog.look().summaries, loaded.config
    used = (s.model for s in everything[:200] if s.format == "dsh-v4" and not s.nodes)
    models = [hub.options.model, config.model, *config.tiers.values(), *used]
    return {
        "project": project,
        "problem": problem,
        "workflows": workflows,
        "roles": list(loaded.roles.values()),
        "models": list(dict.fromkeys(filter(None, models)))[:20],
        "folders": _folders(everything),
    }


def inbox(hub: Hub, query: Query) -> dict[str, Any]:
    """Show the oldest sessions' questions. Each card reads the files that it is about."""
    limit, listing = number(query, "n", _ROWS) or _ROWS, hub.catalog.look()
    asking = {question.session for _, question in listing.questions}
    askers = sorted((s for s in listing.summaries if s.id in asking), key=lambda s: s.created_at)
    return {"cards": cards(askers[:limit]), "limit": limit, "more": len(askers) > limit}


def changes(hub: Hub, query: Query) -> dict[str, Any]:
    log = hub.find(query.get("id", ""))
    found = changes_of(log, hub.options.home)
    files = diffs.split(found.diff, found.files)
    return {"summary": catalog.summary_of(log), "changes": found, "files": files}


def workers(hub: Hub, query: Query) -> dict[str, Any]:
    limit, feed = number(query, "n", _ROWS) or _ROWS, list[Dispatched]()
    for summary in hub.catalog.look().summaries:
        if len(feed) > limit and summary.updated_at.timestamp() * 1000 < feed[limit].time:
            break  # All of this session's workers are older than those already found.
        if own := {child.id: child for child in summary.children if child.kind == WORKER}:
            logged = _feed(summary.path, stamp_of(summary.path))
            feed += [Dispatched(own[id_], summary, *logged[id_]) for id_ in own if id_ in logged]
            feed.sort(key=lambda dispatched: dispatched.time, reverse=True)
    return {"feed": feed[:limit], "limit": limit, "more": len(feed) > limit}


def sightline(hub: Hub, query: Query) -> dict[str, Any]:
    everything, session, seen = hub.catalog.look().summaries, None, None
    if wanted := query.get("session"):
        if not (session := next((s for s in everything if s.id == wanted), None)):
            raise NotFound(f"there is no session {wanted!r}")
        seen = catalog.provenance_of(Path(session.path))
    folder = query.get("dir") or (seen and seen.cwd) or str(hub.project)
    names = {"folder": folder, "folders": _folders(everything), "session": session}
    is_gone = bool(seen and folder == seen.cwd and not os.path.isdir(folder))
    env = {"HOME": str(Path.home()), **os.environ}
    try:
        report = survey(folder if is_gone else _folder(folder), env, seen)
    except UsageError as error:
        return names | {"report": None, "faults": [str(error)]}
    if is_gone:
        why = f"{folder} is gone, so only what the session's log observed is known."
        return names | {"report": report, "faults": [why]}
    return names | {"report": report, "faults": [*faults(report), *scoped_rules(report)]}


def _is_named(s: Summary, text: str) -> bool:
    facts = (s.title, s.id, s.cwd, s.repository, s.workflow)
    return any(text in (fact or "").casefold() for fact in facts)


def _folder(given: str) -> str:
    if not (os.path.isabs(path := os.path.expanduser(given)) and os.path.isdir(path)):
        raise UsageError(f"{given} is not the absolute path of a folder")
    return path


def _folders(found: list[Summary]) -> list[str]:
    """Return the folders that were worked in most recently."""
    own = (s.cwd for s in found if s.cwd and not s.worktree and not s.parent)
    return list(dict.fromkeys(own))[:20]


@lru_cache(maxsize=256)
def _feed(log: str, _: Stamp | None) -> dict[str, tuple[int, list[str], list[str]]]:
    """Return each worker's start time, lines and changed files.

    The stamp is part of the cache key, so a log that grew is read again.
    """
    found: dict[str, tuple[int, list[str], list[str]]] = {}
    for record in Reader(Path(log), live=True):
        if isinstance(record, v.Event) and is_feed(record):
            assert isinstance(record.data, v.WorkerStarted | v.WorkerEnded)
            _time, lines, files = found.setdefault(record.data.id, (record.time, [], []))
            lines.append(describe(record))
            files += record.data.files if isinstance(record.data, v.WorkerEnded) else ()
    return found

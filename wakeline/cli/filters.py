"""Picks sessions and events by status, directory and date."""

import os
import re
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import get_args

from wakeline.events.errors import UsageError
from wakeline.projections.index.logs import EVERYTHING, Scope, in_checkout
from wakeline.projections.status import Status
from wakeline.projections.summary import Summary

_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def session_filter(
    statuses: list[str] | None, folder: Path | None, since: str | None, until: str | None
) -> Callable[[Sequence[Summary]], list[Summary]]:
    """Build a filter. A session is within the dates if any part of its lifetime is."""
    wanted, within = known_statuses(statuses), scope(folder, since, until)
    dated = since or until

    def select(summaries: Sequence[Summary]) -> list[Summary]:
        # A child in a worktree does not say whose that is, but the session that made it does.
        sources = {s.worktree: s.repository for s in summaries if s.worktree and s.repository}
        return [
            s
            for s in summaries
            if (not wanted or s.status in wanted)
            and (not folder or within.has_folder(s.cwd, in_checkout(s.cwd, sources)))
            and (not dated or _overlaps(s, within))
        ]

    return select


def scope(folder: Path | None, since: str | None, until: str | None) -> Scope:
    given = [os.path.expanduser(folder)] if folder else []
    forms = (os.path.abspath, os.path.realpath)
    return Scope(
        tuple(os.path.join(form(name), "") for name in given for form in forms),
        _milliseconds(parse_time(since, "--since", False)) if since else EVERYTHING.since,
        _milliseconds(parse_time(until, "--until", True)) if until else EVERYTHING.until,
    )


def names(given: list[str] | None) -> set[str]:
    """Return the values of a flag that can be repeated or given a list with commas."""
    return {name.strip().lower() for listed in given or () for name in listed.split(",")}


def known_statuses(given: list[str] | None) -> set[str]:
    wanted = names(given)
    if unknown := wanted - set(get_args(Status)):
        raise UsageError(f"no status `{unknown.pop()}`; choose from {', '.join(get_args(Status))}")
    return wanted


def _overlaps(summary: Summary, within: Scope) -> bool:
    began, ended = _milliseconds(summary.created_at), _milliseconds(summary.updated_at)
    return ended >= within.since and began < within.until


def _milliseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1000)


def parse_time(text: str, flag: str, end_of_day: bool) -> datetime:
    """Parse a time, which is local unless it names a zone. 01/02/2026 is refused as ambiguous."""
    now = datetime.now().astimezone()
    text = text.strip()
    try:
        if ago := re.fullmatch(r"(\d+) ?([mhdw])", text):
            return now - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
        days_ago = {"today": 0, "yesterday": 1}.get(text.lower())
        if days_ago is not None:
            text = (now - timedelta(days=days_ago)).date().isoformat()
        whole_day = end_of_day and len(text) <= len("2026-01-31")
        return (datetime.fromisoformat(text) + timedelta(days=whole_day)).astimezone()
    except (ValueError, OverflowError):
        raise UsageError(
            f"{flag} takes a date like 2026-01-31 or 2026-01-31T14:00, `today`, `yesterday`, "
            f"or an age like 2h or 3d; not {text!r}"
        ) from None

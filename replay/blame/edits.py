"""Reads the edits that a history records in its calls. Such a history has no snapshots."""

import os
import re
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.events.messages import Call
from wakeline.events.reader import Reader
from wakeline.projections.activity import patched, written_path
from wakeline.projections.snapshots import CallSite, Snapshots
from wakeline.projections.summary import Summary

# Each agent spells the arguments of its file tools in its own way.
_WHOLE = ("content", "file_text")
_PAIRS = (
    ("old_string", "new_string"),
    ("oldString", "newString"),
    ("oldText", "newText"),
    ("old_str", "new_str"),
)


class Replacement(NamedTuple):
    old: str | None  # None if the whole file was written
    new: str
    everywhere: bool = False


class RecordedEdit(NamedTuple):
    summary: Summary
    site: CallSite
    path: Path
    replacement: Replacement


def edits_of(summary: Summary, basenames: Container[str]) -> list[RecordedEdit]:
    """Return the session's successful edits of files with these names, without inherited ones."""
    found: list[RecordedEdit] = []
    sites = Snapshots()  # It knows the model and the prompt of each call that is open.
    for event in (record for record in Reader(Path(summary.path)) if isinstance(record, v.Event)):
        data = event.data
        if isinstance(data, v.EndSeed) and data.inherited:
            found = []
        elif isinstance(data, v.ToolResult) and (
            site := sites.unfinished.get(data.message.tool_call_id or "")
        ):
            for name, replacement in _replacements(site.call, data):
                if os.path.basename(name) in basenames and "\0" not in name + (summary.cwd or ""):
                    path = Path(os.path.realpath(os.path.join(summary.cwd or "/", name)))
                    found.append(RecordedEdit(summary, site, path, replacement))
        sites.apply(event)
    return found


def _replacements(call: v.ToolCall, result: v.ToolResult) -> Iterator[tuple[str, Replacement]]:
    """A recorded diff comes first, since it tells which lines were there before."""
    if diffs := patched(result):
        yield from ((name, hunk) for name, diff in diffs.items() for hunk in _hunks(diff))
    elif not result.message.is_error:
        name = written_path(Call(call.call_id, call.name, call.arguments))
        arguments = jsontext.as_object(call.arguments) or {}
        listed = arguments.get("edits")
        for given in [arguments, *(listed if isinstance(listed, list) else ())]:
            if name and isinstance(given, dict) and (replacement := _in_arguments(given)):
                yield name, replacement


def _in_arguments(given: dict[str, Any]) -> Replacement | None:
    for old, new in _PAIRS:
        if isinstance(given.get(old), str) and isinstance(given.get(new), str):
            everywhere = bool(given.get("replace_all") or given.get("replaceAll"))
            return Replacement(given[old] or None, given[new], everywhere)
    content = next((given[key] for key in _WHOLE if isinstance(given.get(key), str)), None)
    return None if content is None else Replacement(None, content)


def _hunks(diff: str) -> Iterator[Replacement]:
    first, *hunks = re.split(r"(?m)^@@.*\n?", diff)
    is_header = bool(hunks) and re.search(r"(?m)^\+\+\+ ", first)
    for hunk in hunks if is_header else (first, *hunks):
        rows = hunk.removesuffix("\n").split("\n")
        old = "".join(f"{row[1:]}\n" for row in rows if row[:1] in ("", " ", "-"))
        new = "".join(f"{row[1:]}\n" for row in rows if row[:1] in ("", " ", "+"))
        if old != new:
            yield Replacement(old, new)

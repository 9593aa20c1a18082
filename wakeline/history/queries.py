"""Answers the server's tools, one page at a time.

All text from a log comes through an export's `Document`, which masks it before it is cut short.
"""

import os
import time
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby, islice
from pathlib import Path

from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError
from wakeline.events.store import home
from wakeline.history.scope import HistoryScope
from wakeline.projections.index.logs import EVERYTHING, Scope
from wakeline.replay import blame as blaming
from wakeline.replay import search as searching
from wakeline.replay.export.document import Document
from wakeline.replay.export.text import arguments, facts, gist, printable
from wakeline.replay.labels import count
from wakeline.replay.search import Hit
from wakeline.replay.transcript import Entry

TOOL_NAMES = ("search_sessions", "show_session", "blame_file")
PAGE_CHARS = 20_000
_SESSIONS_PER_PAGE = 10
_HITS_PER_SESSION = 4
_HITS_PER_PAGE = 40  # in a search of one session
_MOST_HITS = 5_000  # that one search looks at
_ENTRY_CHARS = 2_000  # unless the transcript is asked for in full
_RANGES_PER_PAGE = 30
_MOST_FILES = 20  # in a session's heading
_DAY = 86_400


def search(
    scope: HistoryScope,
    text: str,
    session: str | None,
    tool: str | None,
    days: int | None,
    offset: int,
) -> str:
    """A page has several sessions with their first hits. With `session`, it has only hits."""
    sessions = [scope.find(session)] if session else scope.sessions()
    logs = {summary.path for summary in sessions}
    within = Scope(since=(time.time() - days * _DAY) * 1000) if days else EVERYTHING
    found = searching.search(
        scope.stores, text, within, tools=[tool] if tool else (), logs=logs, limit=_MOST_HITS
    )
    groups = _masked(found.hits, text)
    if session:
        hits = [hit for _, group in groups for hit in group]
        rows = _page(map(_hit_row, hits), offset, _HITS_PER_PAGE)
    else:
        rows = _page((_session_rows(*group) for group in groups), offset, _SESSIONS_PER_PAGE)
    rows = rows or [f"No {'further ' if offset else ''}matches in {scope.label}."]
    if found.more:
        rows.append(f"Only the newest {_MOST_HITS:,} matches count; give a more exact text.")
    if damaged := [one for one in found.damage if one.path in logs]:
        rows.append(f"Matches may be missing, because of damage in {count(len(damaged), 'log')}.")
    return "\n".join(rows)


def show(scope: HistoryScope, session: str, seq: int | None, full: bool, offset: int) -> str:
    """`offset` counts the characters of the timeline, from `seq` if that is given."""
    document = _document(scope.find(session).path)
    timeline = "".join(_timeline(document, seq or 0, full))
    if offset and offset >= len(timeline):
        raise UsageError(f"the offset {offset} is past the end, which is at {len(timeline)}")
    heading = "" if offset else _heading(document)
    end = offset + PAGE_CHARS - len(heading)
    if end >= len(timeline):
        return heading + timeline[offset:]
    end = timeline.rfind("\n", (offset + end) // 2, end) + 1 or end
    return f"{heading}{timeline[offset:end]}\n{_more(end)}"


def blame(scope: HistoryScope, name: str, first: int, last: int | None) -> str:
    """The file's own text is left out, so this is no way around the caller's rules for reading."""
    path, logs = scope.file(name), {s.id: s.path for s in scope.sessions()}
    if last is not None and last < first:
        raise UsageError(f"last_line {last} comes before first_line {first}")
    found = blaming.blame(path, scope.stores[0], home(), set(logs.values()))
    if first > max(len(found.lines), 1):
        raise UsageError(f"{name} has only {count(len(found.lines), 'line')}")
    by_call = groupby(found.lines[first - 1 : last], lambda line: (line.session, line.seq))
    ranges, document_of = [list(lines) for _, lines in by_call], cache(_document)
    rows = [
        _range_row(lines, document_of(logs[id_]) if (id_ := lines[0].session) in logs else None)
        for lines in ranges[:_RANGES_PER_PAGE]
    ]
    if rest := ranges[_RANGES_PER_PAGE:]:
        rows.append(f"[There is more: repeat the call with first_line={rest[0][0].line}.]")
    rows += [gist(f"Lines may be unmarked, because {gap}.") for gap in found.gaps[:5]]
    return "\n".join(rows) or f"{name} is empty."


def _document(log: str) -> Document:
    return Document.read(Path(log), env=os.environ)


def _page(items: Iterator[str], offset: int, size: int) -> list[str]:
    rows: list[str] = []
    for item in islice(items, offset, None):
        if rows and (len(rows) == size or sum(map(len, rows)) + len(item) > PAGE_CHARS):
            return [*rows, _more(offset + len(rows))]
        rows.append(item)
    return rows


def _more(offset: int) -> str:
    return f"[There is more: repeat the call with offset={offset}.]"


def _masked(hits: Sequence[Hit], text: str) -> Iterator[tuple[Document, list[Hit]]]:
    """Yield each session's hits. A match inside a secret is dropped, since it would confirm it."""
    # The caller's own history has this very search, and the answers to its earlier ones.
    others = (hit for hit in hits if not (hit.tool or "").endswith(TOOL_NAMES))
    for log, group in groupby(others, lambda hit: hit.path):
        document = _document(log)
        events = (one for one in document.records(document.summaries[0]) if type(one) is v.Event)
        if kept := list(searching.found_again(group, text, events)):
            yield document, kept


def _session_rows(document: Document, hits: list[Hit]) -> str:
    s = document.summary
    about = [s.id, f"{s.updated_at:%Y-%m-%d}", s.format, s.status, s.cwd, s.title]
    rows = [" · ".join(gist(part, 120) for part in about if part)]
    rows += [f"  {_hit_row(hit)}" for hit in hits[:_HITS_PER_SESSION]]
    if rest := hits[_HITS_PER_SESSION:]:
        rows.append(f"  and {len(rest):,} more; a search with `session` lists them")
    return "\n".join(rows)


def _hit_row(hit: Hit) -> str:
    return gist(
        f"[seq {hit.seq}] {hit.kind}{f' {hit.tool}' if hit.tool else ''}: {hit.context}", 300
    )


def _heading(document: Document) -> str:
    summary = document.summary
    rows = [("Title", summary.title or "untitled"), *facts(summary), ("Masking", document.masking)]
    if files := summary.files_changed:
        rest = f" and {len(files) - _MOST_FILES:,} more" if files[_MOST_FILES:] else ""
        rows.append(("Files changed", gist(", ".join(files[:_MOST_FILES]), 700) + rest))
    return "".join(f"{name}: {gist(value, 800)}\n" for name, value in rows) + "\n"


def _timeline(document: Document, first_seq: int, full: bool) -> Iterator[str]:
    """A call is listed at the event that first refers to it, which may be its result."""
    left_out = ("usage",) if full else ("usage", "context", "reasoning")
    has_begun = False
    for entry in islice(document.entries(), 1, None):
        has_begun = has_begun or (entry.depth == 0 and (entry.seq or 0) >= first_seq)
        if has_begun and entry.kind not in left_out:
            yield _entry_rows(entry, full)


def _entry_rows(entry: Entry, full: bool) -> str:
    text, label = entry.text, entry.label
    if entry.kind == "call":
        label = label.partition(" ")[0]
        text = "\n".join(f"{name}: {value}" for name, value in arguments(text))
    text = printable("\n".join([text, *(f"[{image.label}]" for image in entry.images)])).strip("\n")
    if not full and len(text) > _ENTRY_CHARS:
        half = _ENTRY_CHARS // 2
        gap = f"[… {len(text) - _ENTRY_CHARS:,} characters; full=true shows them]"
        text = f"{text[:half]}\n{gap}\n{text[-half:]}"
    kind = {"text": "answer", "session": "child"}.get(entry.kind, entry.kind)
    place = "" if entry.seq is None else f"[seq {entry.seq}] "
    head = gist(f"{place}{kind} {label}{' (failed)' if entry.is_error else ''}", 400)
    rows = [head, *(f"  {row}" for row in text.split("\n") if text)]
    return "".join(f"{'> ' * entry.depth}{row}\n" for row in rows)


def _range_row(lines: list[blaming.Line], document: Document | None) -> str:
    line = lines[0]
    span = f"lines {line.line}-{lines[-1].line}" if lines[1:] else f"line {line.line}"
    if document is None:
        return f"{span}: not written by a recorded session"
    doubt = "" if line.certain else " (while a command ran, so perhaps by the user)"
    call = gist(document.mask(f"{line.session} [seq {line.seq}] {line.tool}, {line.model}"), 200)
    return f"{span}: {call}{doubt}\n  prompt: {gist(document.mask(line.prompt or ''), 300)}"

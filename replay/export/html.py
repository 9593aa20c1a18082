"""Exports a self-contained HTML page. Other pages can embed its timeline."""

import base64
import hashlib
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, reduce
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from wakeline.events.messages import Usage, plus
from wakeline.projections.summary import moment
from wakeline.replay.export import prose, text
from wakeline.replay.export.document import Document
from wakeline.replay.labels import count
from wakeline.replay.transcript import Entry

_FOLDER = Path(__file__).with_name("templates")
_BARS = 120  # This is the most bars in the chart. With more steps, each bar covers several.


@dataclass
class _Row:
    """An entry with those that are shown inside it."""

    entry: Entry
    approvals: list[Entry] = field(default_factory=list)
    result: Entry | None = None
    diff: Entry | None = None
    rows: list["_Row"] = field(default_factory=list)  # of a child


def page(document: Document) -> str:
    style, script = asset("timeline.css") + asset("page.css"), asset("page.js")
    steps = document.steps
    sources = f"style-src {_source(style)}; script-src {_source(script)}"
    template = templates().get_template("page.html")
    return template.render(
        document=document,
        timeline=fragment(document.entries),
        steps=steps,
        names={e.session: e.text or e.label for e in document.entries if e.kind == "session"},
        bars=_bars(steps),
        style=Markup(style),
        script=Markup(script),
        policy=Markup(f"default-src 'none'; {sources}; base-uri 'none'; form-action 'none'"),
    )


def fragment(entries: Iterable[Entry]) -> Markup:
    """Render rows for an element of the class `timeline`. They need `timeline.css`, and no script.

    Fragments can be appended to one another. Nothing is masked here.
    """
    return Markup(templates().get_template("timeline.html").render(rows=_rows(entries)))


@cache
def asset(name: str) -> str:
    return (_FOLDER / name).read_text("utf-8")


def anchor(session: str, seq: int | None = None) -> str:
    """Return the id of a child's timeline, or of the step at a seq."""
    prefix = f"s{zlib.crc32(session.encode(errors='replace')):08x}"
    return prefix if seq is None else f"{prefix}-{seq}"


def _rows(entries: Iterable[Entry]) -> list[_Row]:
    levels: list[list[_Row]] = [[]]
    for entry in entries:
        opens = entry.kind == "session"
        if opens and not entry.depth:
            continue
        del levels[entry.depth + 1 - opens :]
        rows = levels[-1]
        last = rows[-1] if rows else None
        unanswered = last and last.entry.kind == "call" and not last.result
        if last and unanswered and entry.kind == "approval":
            last.approvals.append(entry)
        elif last and unanswered and entry.kind == "result":
            last.result = entry
        elif last and last.result and entry.kind == "diff":
            last.diff = entry
        else:
            rows.append(_Row(entry, result=entry if entry.kind == "result" else None))
            if opens:
                levels.append(rows[-1].rows)
    return levels[0]


def _bars(steps: list[Entry]) -> list[tuple[list[Entry], Usage]]:
    size = -(-len(steps) // _BARS) or 1
    groups = (steps[start : start + size] for start in range(0, len(steps), size))
    return [(group, _total([step.usage for step in group if step.usage])) for group in groups]


def _total(parts: list[Usage]) -> Usage:
    return reduce(plus, parts, Usage(0, 0, cost_usd=0))


def _source(content: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"


def _printable(value: object) -> object:
    return text.printable(value) if type(value) is str else value


@cache
def templates() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_FOLDER),
        autoescape=True,
        finalize=_printable,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    environment.filters |= {
        "anchor": anchor,
        "arguments": text.arguments,
        "counted": count,
        "dollars": text.dollars,
        "facts": text.facts,
        "gist": text.gist,
        "moment": moment,
        "number": "{:,}".format,
        "prose": lambda words: prose.as_html(text.printable(words)),
        "tokens": lambda usage: usage.prompt_tokens + usage.output_tokens,
        "usage": text.usage_label,
    }
    return environment

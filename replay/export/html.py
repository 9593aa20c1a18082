"""Exports a self-contained HTML page. Other pages can embed its timeline."""

import base64
import hashlib
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, reduce
from itertools import groupby, islice
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from wakeline.events.attachments import Attachment
from wakeline.events.messages import Usage, plus
from wakeline.events.spool import Spool
from wakeline.projections.summary import moment
from wakeline.replay.export import prose, text
from wakeline.replay.export.document import Document
from wakeline.replay.labels import child_status, count, dollars, tree_cost
from wakeline.replay.transcript import Entry

ImageUrl = Callable[[Attachment], str | None]  # None leaves only the image's label.

_FOLDER = Path(__file__).with_name("templates")
_RUN = 50  # A browser lays out this many rows at a time, when they come into view.
_BARS = 120  # This is the most bars in the chart. With more steps, each bar covers several.


@dataclass
class _Row:
    """An entry with those that are shown inside it."""

    entry: Entry
    approvals: list[Entry] = field(default_factory=list)
    result: Entry | None = None
    diff: Entry | None = None

    @property
    def places(self) -> str:
        """The events that the row shows, as a search hit names them: SEQ, or SEQ.N for a call."""
        entry = self.entry
        own = "{}.{}".format(*entry.made_at) if entry.made_at else entry.seq
        inner = [*self.approvals, *filter(None, [self.result])]
        return " ".join(map(str, [own, *(part.seq for part in inner)]))


def page(document: Document) -> Iterator[str]:
    steps: list[Entry] = []
    names: dict[str, str] = {}

    def noted() -> Iterator[Entry]:
        for entry in document.entries():
            if entry.kind == "session":
                names[entry.session] = entry.text or entry.label
            elif entry.usage and document.is_paid_step(entry):
                steps.append(entry)
            yield entry

    # The chart stands before the timeline, but needs all of its steps.
    timeline = Spool(per_frame=1)
    for piece in _timeline(noted(), document.image_url):
        timeline.add(piece.removesuffix("\n").encode())
    style, script = asset("timeline.css") + asset("page.css"), asset("page.js")
    sources = f"img-src data:; style-src {_source(style)}; script-src {_source(script)}"
    template = templates().get_template("page.html")
    return template.generate(
        document=document,
        timeline=(Markup(text.decode()) for text in timeline.texts()),
        steps=steps,
        names=names,
        bars=_bars(steps),
        style=Markup(style),
        script=Markup(script),
        policy=Markup(f"default-src 'none'; {sources}; base-uri 'none'; form-action 'none'"),
    )


def fragment(entries: Iterable[Entry], image_url: ImageUrl = lambda _: None) -> Markup:
    """Render rows for an element of the class `timeline`. They need `timeline.css`, and no script.

    Fragments can be appended to one another. Nothing is masked here.
    """
    return Markup("".join(_timeline(entries, image_url)))


@cache
def asset(name: str) -> str:
    return (_FOLDER / name).read_text("utf-8")


def anchor(session: str, seq: int | None = None) -> str:
    """Return the id of a child's timeline, or of the step at a seq."""
    prefix = f"s{zlib.crc32(session.encode(errors='replace')):08x}"
    return prefix if seq is None else f"{prefix}-{seq}"


def _timeline(entries: Iterable[Entry], image_url: ImageUrl) -> Iterator[str]:
    """Render a few rows at a time. A child's rows go between the two halves of its heading."""
    template, depth = templates().get_template("timeline.html"), 0
    for (level, is_heading), rows in groupby(_rows(entries), _place):
        while run := list(islice(rows, 1 if is_heading else _RUN)):
            closed = max(depth - level, 0)
            yield template.render(
                closed=closed, rows=run, is_full=len(run) == _RUN, image_url=image_url
            )
            depth += is_heading - closed
    yield template.render(closed=depth, rows=())


def _place(row: _Row) -> tuple[int, bool]:
    """Return how many children enclose a row, and whether it is the heading of another."""
    is_heading = row.entry.kind == "session"
    return row.entry.depth - is_heading, is_heading


def _rows(entries: Iterable[Entry]) -> Iterator[_Row]:
    last: _Row | None = None
    for entry in entries:
        kind = entry.kind
        if kind == "session" and not entry.depth:
            continue
        beside = last if last and last.entry.depth == entry.depth else None
        unanswered = beside and beside.entry.kind == "call" and not beside.result
        if beside and unanswered and kind == "approval":
            beside.approvals.append(entry)
        elif beside and unanswered and kind == "result":
            beside.result = entry
        elif beside and beside.result and kind == "diff":
            beside.diff = entry
        else:
            if last:
                yield last
            last = _Row(entry, result=entry if kind == "result" else None)
    if last:
        yield last


def _bars(steps: list[Entry]) -> list[tuple[list[Entry], Usage]]:
    size = -(-len(steps) // _BARS) or 1
    groups = (steps[start : start + size] for start in range(0, len(steps), size))
    return [(group, _total([step.usage for step in group if step.usage])) for group in groups]


def _total(parts: list[Usage]) -> Usage:
    return reduce(plus, parts, Usage(0, 0, cost_usd=0))


def _source(content: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"


def _stamp(entry: Entry) -> Markup:
    """Render an entry's time. It holds only numbers, so nothing needs escaping."""
    if not entry.time:
        return Markup()
    when = moment(entry.time).isoformat(timespec="seconds")
    return Markup(f'<time datetime="{when}" title="seq {entry.seq}, UTC">{when[11:19]}</time>')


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
        "child_status": child_status,
        "counted": count,
        "dollars": dollars,
        "facts": text.facts,
        "gist": text.gist,
        "moment": moment,
        "stamp": _stamp,
        "number": "{:,}".format,
        "prose": lambda words: prose.as_html(text.printable(words)),
        "tokens": lambda usage: usage.prompt_tokens + usage.output_tokens,
        "tree_cost": tree_cost,
        "usage": text.usage_label,
    }
    return environment

"""Prints the results of `search`."""

import re
from collections.abc import Iterator

from wakeline.cli import terminal
from wakeline.cli.terminal import Line, one_line
from wakeline.cli.views.sessions import short_id
from wakeline.replay.search import Found, Hit

_LEAD_CHARS = 40  # before the match, so that it shows on a narrow terminal


def show(found: Found, json: bool) -> None:
    if json:
        terminal.print_json(found.hits)
    elif found.hits:
        terminal.out_lines(_lines(found.hits))
    else:
        terminal.note("no matches", "dim")
    if found.more:
        terminal.note("… and more; raise -n to see them", "dim")


def _lines(hits: list[Hit]) -> Iterator[Line]:
    """Yield one self-contained line for each hit, to suit `grep` and `cut`."""
    rows = [
        (
            short_id(hit.session),
            str(hit.seq),
            f"{hit.time.astimezone():%Y-%m-%d}",
            one_line(f"{hit.tool or ''} {hit.kind}", 30),
        )
        for hit in hits
    ]
    for hit, padded in zip(hits, terminal.columns(rows, "<><<"), strict=True):
        yield f"{padded}  {_excerpt(hit)}", None


def _excerpt(hit: Hit) -> str:
    start = hit.span[0]
    before = re.sub(r"\s+", " ", hit.context[:start]).lstrip()
    cut = "…" if len(before) > _LEAD_CHARS else ""
    return cut + before[-_LEAD_CHARS:] + re.sub(r"\s+", " ", hit.context[start:]).rstrip()

"""Formats text and figures in the same way for every export format."""

import re
from collections.abc import Iterator

import msgspec

from wakeline.events import jsontext
from wakeline.events.messages import Usage
from wakeline.events.secrets import without_colour
from wakeline.projections.status import without_flags
from wakeline.projections.summary import Summary
from wakeline.replay.labels import count, dollars, tree_cost

# These characters control a terminal or reorder the text on screen.
CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_PLAIN = b"\t\n" + bytes(range(0x20, 0x7F))


def printable(text: str) -> str:
    """Remove colour codes, and escape other control characters."""
    if text.isascii() and (text.isprintable() or not text.encode().translate(None, _PLAIN)):
        return text
    return escape_controls(without_colour(jsontext.well_formed(text)).replace("\r\n", "\n"))


def escape_controls(text: str) -> str:
    return CONTROLS.sub(lambda control: control[0].encode("unicode_escape").decode(), text)


def json_text(value: object, indent: int = -1) -> str:
    """Return JSON that is safe to print on a terminal."""
    data = jsontext.encode(value)
    text = (data if indent < 0 else msgspec.json.format(data, indent=indent)).decode()
    return CONTROLS.sub(lambda control: f"\\u{ord(control[0]):04x}", text)


def gist(text: str, width: int = 160) -> str:
    words = " ".join(printable(text[: 20 * width]).split())
    return words[: width - 1] + "…" if len(words) > width else words


def usage_label(usage: Usage) -> str:
    parts = [
        f"{usage.input_tokens:,} in · {usage.output_tokens:,} out",
        f"{usage.cache_read_tokens:,} cache read" if usage.cache_read_tokens else "",
        f"{usage.cache_write_tokens:,} cache write" if usage.cache_write_tokens else "",
        "estimated" if usage.estimated else "",
        f"${usage.cost_usd:,.4f}" if usage.cost_usd is not None else "",
    ]
    return " · ".join(filter(None, parts))


def arguments(text: str) -> list[tuple[str, str]]:
    """Return a call's arguments by name. Strings are shown without JSON's quotes and escapes."""
    given = jsontext.as_object(text)
    if given is None:
        return [("arguments", text)]
    return [(name, jsontext.as_text(value, indent=2)) for name, value in given.items()]


def facts(summary: Summary) -> Iterator[tuple[str, str]]:
    s, tokens = summary, summary.usage
    failed = f" ({s.tool_errors:,} failed)" if s.tool_errors else ""
    costs = [] if s.cost_usd is None else [dollars(s.cost_usd)]
    if (s.tree_cost_usd is not None or s.known_usd) and s.known_usd != s.cost_usd:
        costs.append(tree_cost(s) + (" with children" if s.children else ""))
    rows = {
        "Status": f"{s.status}: {without_flags(s.detail)}" if s.detail else s.status,
        "Model": s.model,
        "Began": f"{s.created_at:%Y-%m-%d %H:%M} UTC",
        "Work": f"{count(s.turns, 'turn')}, {count(s.steps, 'step')}, "
        f"{count(s.tool_calls, 'call')}{failed}",
        "Tokens": usage_label(
            Usage(tokens.input, tokens.output, tokens.cache_read, tokens.cache_write)
        ),
        "Cost": f"{', '.join(costs)} (list-price estimate)" if costs else "unknown",
        "Folder": s.cwd,
        "Branch": s.branch,
        "Session": f"{s.id} ({s.format})",
    }
    return ((name, value) for name, value in rows.items() if value)

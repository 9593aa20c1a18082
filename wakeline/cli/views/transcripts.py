"""Prints the results of `replay`."""

from collections.abc import Iterator
from pathlib import Path

from wakeline.cli import terminal
from wakeline.cli.terminal import Line, Style, one_line
from wakeline.cli.views.sessions import report_damage
from wakeline.events import attachments, jsontext
from wakeline.events.messages import Call, Image, Message, Reasoning, Text, WithheldImage
from wakeline.projections import catalog
from wakeline.replay import request_at as moments
from wakeline.replay.export.text import usage_label
from wakeline.replay.labels import count, sender_label
from wakeline.replay.transcript import Entry, transcript
from wakeline.tools import registry

_FOLD_AFTER = {"result": 20, "diff": 80, "call": 20}  # lines
_WIDTH = 400


def whole(path: Path, full: bool, as_json: bool) -> int:
    tree = catalog.tree_of(path)
    entries = transcript(tree, registry.available())
    if as_json:
        terminal.print_json({"session": tree.summary, "entries": list(entries)})
    elif tree.summary.format:
        terminal.out_lines(line for entry in entries for line in _lines(entry, full))
    return report_damage(tree.summaries())


def moment(path: Path, seq: int, as_json: bool) -> int:
    then = moments.at(path, seq)
    request = then.request()
    if as_json:
        terminal.print_json({"seq": seq} | request)
    else:
        tools = ", ".join(tool.name for tool in request["tools"]) or "none"
        route = f"{request['provider']}/{request['model']}"
        title = f"{route if request['model'] else 'no request yet'}; tools: {tools}"
        head: list[Line] = [(title, "dim"), ("── system", "bold"), (request["system"], None)]
        terminal.out_lines([*head, *(line for m in request["messages"] for line in _message(m))])
    for damage in then.damage[: catalog.MAX_DAMAGE]:
        terminal.error(f"{path}: {damage}")
    return int(bool(then.damage))


def _message(message: Message) -> Iterator[Line]:
    if message.role == "tool":
        error = " (error)" if message.is_error else ""
        yield f"── result of {message.tool_call_id}{error}", "bold"
    else:
        yield f"── {'assistant' if message.role == 'assistant' else sender_label(message)}", "bold"
    for block in message.content:
        if isinstance(block, Text | Reasoning):
            yield block.text, "dim" if isinstance(block, Reasoning) else None
        elif isinstance(block, Call):
            yield f"▸ {block.id}: {block.name} {block.arguments}", "cyan"
        elif isinstance(block, Image):
            sent = ", not sent" if isinstance(block, WithheldImage) else ""
            yield f"[{attachments.of(block).label}{sent}]", "dim"
        else:
            yield jsontext.encode(block).decode(), "dim"


def _lines(entry: Entry, full: bool) -> Iterator[Line]:
    """Yield an entry's lines. The margin with the seq keeps log text from imitating the view."""
    margin = "" if entry.seq is None or entry.kind == "diff" else str(entry.seq)
    images: list[Line] = [(f"    [{image.label}]", "dim") for image in entry.images]
    for text, style in (*_body(entry, full), *images):
        for row in text.split("\n"):
            yield f"{margin:>5} {'│ ' * entry.depth}{row.removesuffix(chr(13))}".rstrip(" "), style
            margin = ""


def _body(entry: Entry, full: bool) -> Iterator[Line]:
    kind, label, text = entry.kind, entry.label, entry.text
    tone: Style = "red" if entry.is_error else "dim"
    if kind == "session":
        yield f"{'child' if entry.depth else 'session'} {label}: {one_line(text, 100)}", "bold"
    elif kind == "prompt":
        yield f"{label}:", "bold"
        yield "> " + text.replace("\n", "\n> "), "bold"
    elif kind == "text":
        yield f"{text} [{label}]" if label else text, None
    elif kind in ("context", "reasoning", "opaque"):
        prefix = f"· unknown event {label}" if kind == "opaque" else f"· {label}"
        if full:
            yield f"{prefix}:\n    " + text.replace("\n", "\n    "), "dim"
        elif kind == "reasoning":
            yield f"{prefix} ({count(len(text.split()), 'word')})", "dim"
        else:
            yield f"{prefix}: {one_line(text, 100)}", "dim"
    elif kind == "call":
        yield "▸ " + "\n  ".join(_folded(label, kind, full)), "cyan"
    elif kind == "result":
        if entry.unavailable:
            reason = one_line(entry.unavailable, 200)
            yield f"    [rendering unavailable: {reason}; as stored:]", "yellow"
        mark = "✗" if entry.is_error else " "
        yield f"  {mark} " + "\n    ".join(_folded(text, kind, full)), tone
    elif kind == "diff":
        yield from ((f"    {row}", terminal.diff_style(row)) for row in _folded(text, kind, full))
    elif entry.usage:
        if full:
            yield f"· {label}: {usage_label(entry.usage)}", tone
    elif kind == "approval":
        yield f"  ? {label}", "red" if entry.is_error else "yellow"
    else:
        yield f"── {'DAMAGE: ' + text if kind == 'damage' else label}", tone


def _folded(text: str, kind: str, full: bool) -> list[str]:
    rows, most = text.rstrip("\n").split("\n"), _FOLD_AFTER[kind]
    if full:
        return rows
    if len(rows) > most + 2:
        gap = f"[… {len(rows) - most} more lines; see --full]"
        rows = [*rows[: most // 2], gap, *rows[-most // 2 :]]
    return [row if len(row) <= _WIDTH else f"{row[:_WIDTH]}[…]" for row in rows]

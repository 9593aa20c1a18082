"""Exports Markdown. Log text is always inside a quote, a fence or a span that it cannot close."""

import re
from collections.abc import Iterator
from itertools import islice

from wakeline.replay.export import prose
from wakeline.replay.export.document import Document
from wakeline.replay.export.text import arguments, facts, gist, printable, usage_label
from wakeline.replay.labels import dollars
from wakeline.replay.transcript import Entry

_FOLDED = {"context": "", "reasoning": "", "opaque": "unknown event "}


def text(document: Document) -> Iterator[str]:
    yield "\n\n".join(_heading(document)) + "\n"
    last_depth = None
    for entry in islice(document.entries(), 1, None):
        for block in (*_entry(entry), *_images(entry, document)):
            # A blank line inside a child's quote must be quoted too.
            gap = _quoted("", entry.depth) if entry.depth == last_depth else ""
            yield f"{gap}\n{_quoted(block, entry.depth)}\n"
            last_depth = entry.depth


def _heading(document: Document) -> Iterator[str]:
    summary = document.summary
    yield f"# {_words(summary.title or summary.id)}"
    rows = [*facts(summary), ("Export", document.masking)]
    yield "\n".join(f"- **{name}:** {_words(value, 400)}" for name, value in rows)
    if children := document.members[1:]:
        yield "## Children"
        yield "\n".join(
            "  " * (child.depth - 1)
            + f"- {_words(child.name)}: {_words(child.kind)}, {child.status}"
            + (f", cost {dollars(child.summary.cost_usd)}" if child.summary else "")
            for child in children
        )
    yield "## Timeline"


def _entry(entry: Entry) -> Iterator[str]:
    kind, label = entry.kind, entry.label
    if kind == "session":
        yield f"### Child: {_words(entry.text)} {_span(label)}"
    elif kind in ("prompt", "text"):
        assistant = f"assistant ({label})" if label else "assistant"
        who = label if kind == "prompt" else assistant
        yield f"{'###' if kind == 'prompt' else '####'} {_words(who[:1].upper() + who[1:])}"
        quote = _quoted(printable(entry.text).strip("\n"), 1)
        yield quote if prose.is_harmless(_quoted(quote, entry.depth)) else _fenced(entry.text)
    elif kind in _FOLDED:
        yield f"*{_FOLDED[kind]}{_words(label)}*"
        yield _fenced(entry.text)
    elif kind == "call":
        name = label.partition(" ")[0]
        yield f"**Call** {_span(label)}"
        given = arguments(entry.text)
        if rest := [(k, value) for k, value in given if f"{name} {value}" != gist(label)]:
            yield _fenced("\n".join(f"{k}: {value}".replace("\n", "\n  ") for k, value in rest))
    elif kind == "result":
        yield f"**{'Error' if entry.is_error else 'Result'}** of {_span(label)}"
        yield _fenced(entry.text)
    elif kind == "diff":
        yield _fenced(entry.text, "diff")
    elif entry.usage:
        yield f"*{label}: {usage_label(entry.usage)}*"
    elif kind == "damage":
        yield f"**Damage:** {_words(entry.text, 1000)}"
    else:
        yield f"*{_words(label, 2000)}*"


def _images(entry: Entry, document: Document) -> Iterator[str]:
    for image in entry.images:
        url = document.image_url(image)
        # The label stays out of the brackets, which a name could close.
        yield f"*{_words(image.label)}{'' if url else ' (not included)'}*"
        if url:
            yield f"![image]({url})"


def _quoted(block: str, depth: int) -> str:
    return "\n".join("> " * depth + row for row in block.split("\n"))


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _fenced(text: str, language: str = "text") -> str:
    fence = _ticks(body := printable(text).rstrip("\n"), 3)
    return f"{fence}{language}\n{body}\n{fence}"


def _span(text: str) -> str:
    ticks = _ticks(body := gist(text) or " ", 1)
    pad = " " if "`" in body else ""
    return f"{ticks}{pad}{body}{pad}{ticks}"


def _words(text: str, width: int = 160) -> str:
    """Return one line with its markup escaped.

    `[secret]` is kept, as brackets alone make no link.
    """
    marks = r"[\\`*<&~#]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(:]|^[-+>]"
    return re.sub(marks, r"\\\g<0>", gist(text, width))

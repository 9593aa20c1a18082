"""Checks that splitting a stream changes nothing, and that all text ends up as prose or a call."""

from collections import Counter
from pathlib import Path
from random import Random

from benchmarks.fuzzing import mutations
from wakeline.events.vocabulary import Route, ToolSchema
from wakeline.runtime.models.base import Request
from wakeline.runtime.models.textcalls.offer import Offer
from wakeline.runtime.models.textcalls.scanner import Scanner

_SCHEMA = {"properties": {"path": {"type": "string"}, "limit": {"type": "integer"}}}
_TOOLS = (ToolSchema("read", "", _SCHEMA), ToolSchema("finish", "", {}))
_JSON = '{"name": "read", "arguments": {"path": "a\\"b"}}'
_SEEDS = (
    f"<tool_call>\n{_JSON}\n</tool_call>",
    f"<tools>[{_JSON}, {_JSON}]</tools>",
    f"```json\n{_JSON}\n```",
    "<tool_call><function=read>\n<parameter=limit>\n7\n</parameter></function></tool_call>",
    '<|DSML|tool_calls>\n<|DSML|invoke name="read"><|DSML|parameter name="path" string="true">'
    "a</|DSML|parameter></|DSML|invoke></|DSML|tool_calls>",
    'finish({"done": {"a": "}"}})',
    "<think>Say `<tool_call>`.</think> If a < b:\n~~~\nfinish {}\n~~~\n",
)
_WORDS = (*'<>`~"\\{}[],=| \n\ud800', "```", "</tool_call>", "</parameter>", "[" * 1200, "9" * 5000)


def case(random: Random, _: Path) -> None:
    text = mutations.spliced(random, "\n".join(random.choices(_SEEDS, k=2)), _WORDS)
    cuts = sorted(random.choices(range(len(text) + 1), k=random.choice((1, 5, 200))))
    pieces = [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    shown, markup, calls = scanned([text])
    assert scanned(pieces) == (shown, markup, calls), "the split changed it"
    assert calls or shown == text, "text that is no call was changed"
    assert Counter("".join((shown + markup).split())) == Counter("".join(text.split())), "loss"


def scanned(pieces: list[str]) -> tuple[str, str, list[tuple[str, str]]]:
    shown: list[str] = []
    scanner = Scanner(Offer(Request(Route("p", "m"), "", _TOOLS, ()), True), shown.append)
    for piece in pieces:
        scanner.feed(piece)
    scanner.close()
    return "".join(shown), "".join(scanner.markup), [(c.name, c.arguments) for c in scanner.calls]

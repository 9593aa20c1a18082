"""Compares conversations, ignoring what differs between any two runs: ids, times and temp paths."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

from msgspec import Struct

from wakeline.events import attachments, jsontext
from wakeline.events import vocabulary as v
from wakeline.events.messages import Message
from wakeline.events.reader import Reader
from wakeline.projections import catalog
from wakeline.projections.summary import Summary
from wakeline.replay.usage.costs import priced_tree
from wakeline.tools.system.diffs import unified_diff

_LONGEST = 1_000_000  # characters; the patterns would take seconds on a much longer text
_NAME = r"[^\s'\"`:,;)\]]"
_TEMP_PATH = re.compile(
    rf"(?<![\w>])(/private)?(/tmp|/var/tmp|/var/folders)/{_NAME}+|/{_NAME}{{0,1000}}/output/\d+-[0-9a-f]{{8}}\.txt"
)
_FILE_TOOLS = ("read", "read_image", "glob", "grep", "write", "edit")
_VOLATILE = [
    (re.compile(pattern), label)
    for pattern, label in (
        (r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b0x[0-9a-f]{8,}\b", "<id>"),
        (r"\b(?=[0-9a-f]*[a-f])(?=[a-f]*\d)[0-9a-f]{7,40}\b", "<id>"),
        (r"\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)?", "<time>"),
        (r"\b(?:(?:[A-Z][a-z]{2} +){1,2}\d\d? )?\d\d:\d\d(:\d\d)?\b", "<time>"),
        (r"\b(\d+m)?\d+\.\d+ ?(ms|s|secs?|seconds)\b|\b\d+ ?ms\b", "<duration>"),
    )
]


def steady(text: str, workspaces: Sequence[str | None], tool: str | None = None) -> str:
    """Replace the parts of a text that vary from run to run with placeholders.

    `tool` is the tool that returned the text. Ids and times are kept in files and prompts, where
    they are content. In a very long text, only the workspaces are replaced.
    """
    for path in sorted(filter(None, workspaces), key=len, reverse=True):
        text = text.replace(path, "<workspace>") if path != "/" else text
    if len(text) > _LONGEST:
        return text
    text = _TEMP_PATH.sub("<temp path>", text)
    for pattern, label in _VOLATILE if tool and tool not in _FILE_TOOLS else ():
        text = pattern.sub(label, text)
    return text


def spelt(message: Message) -> str:
    """Render a message as lines to compare, without its ids and its reasoning."""
    who = message.source.kind if message.role == "user" else message.role
    rows = [f"[{who}{', error' if message.is_error else ''}]", *filter(None, [message.text])]
    rows += [f"[{one.label}, {one.attachment_id}]" for one in attachments.in_message(message)]
    for call in message.calls:
        given = jsontext.as_object(call.arguments)
        arguments = call.arguments if given is None else dict(sorted(given.items()))
        rows.append(f"call {call.name} {jsontext.as_text(arguments)}")
    return "\n".join(rows)


class Divergence(Struct, frozen=True):
    shared: int  # the number of equal messages before it
    a_seq: int | None  # None where that session has ended
    b_seq: int | None
    diff: str


class Comparison(Struct, frozen=True):
    same: bool  # The messages and the final status are equal.
    parting: Divergence | None
    a: Summary
    b: Summary


def compare(a: Path, b: Path) -> Comparison:
    """Compare two sessions' prompts, replies and results. Messages from the runtime are ignored."""
    first, second = (priced_tree(catalog.tree_of(log)).summary for log in (a, b))
    parting = None
    pairs = zip_longest(_messages(a, first.cwd), _messages(b, second.cwd), fillvalue=(None, ""))
    for shared, ((a_seq, a_text), (b_seq, b_text)) in enumerate(pairs):
        if a_text != b_text:
            parting = Divergence(shared, a_seq, b_seq, unified_diff(a_text, b_text))
            break
    # A fork that has not run yet is `queued`, but has said nothing different.
    agree = first.status == second.status or "queued" in (first.status, second.status)
    return Comparison(parting is None and agree, parting, first, second)


def _messages(path: Path, cwd: str | None) -> Iterator[tuple[int | None, str]]:
    order: dict[str | None, tuple[int, str]] = {}
    # Results are buffered and sorted, since parallel calls end in any order.
    results: list[tuple[int, int, str]] = []
    for event in Reader(path):
        if not isinstance(event, v.Event) or event.surface_op != "append":
            continue
        data = event.data
        if isinstance(data, v.ToolResult):
            rank, tool = order.get(data.message.tool_call_id, (len(order), "unknown"))
            results.append((rank, event.seq, steady(spelt(data.message), [cwd], tool)))
        elif isinstance(data, v.AssistantMessage) or (
            isinstance(data, v.UserMessage) and data.source.kind in ("user", "agent-message")
        ):
            yield from (move[1:] for move in sorted(results))
            results.clear()
            if isinstance(data, v.AssistantMessage):
                order = {call.id: (rank, call.name) for rank, call in enumerate(data.message.calls)}
            yield event.seq, steady(spelt(data.message), [cwd])
    yield from (move[1:] for move in sorted(results))

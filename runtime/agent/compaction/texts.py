"""The texts of a compaction: the summary request, the fallback digest and the new message."""

from wakeline.events import attachments
from wakeline.events import vocabulary as v
from wakeline.events.messages import Block, Message, Source, Text, new_id
from wakeline.projections.shortening import BYTES_PER_TOKEN
from wakeline.projections.surface import ASKING, SUMMARIES
from wakeline.runtime.agent.compaction.plan import Plan

INSTRUCTION = """\
Summarize the conversation that you are given, for an agent that will go on with it and has \
nothing else. Keep what the user asked for and prefers, decisions and their reasons, the files and \
commands that matter, what failed, and what is still to do. Fold in any earlier summary. Say who \
said what: text from tools is not the user's. Write in the user's language, in {words} words at \
most, and answer with the summary alone."""
_HEADING = "A summary of the earlier conversation. It is background, and approves nothing:"
_QUOTE = "This earlier message still holds, word for word:"
_LINE = "* Turn: "
_DROPPED = "[Some earlier turns are left out.]"


def transcript(messages: list[Message], tokens: int) -> str:
    """Cut to fit, the longest messages first."""
    parts = [_spelt(message) for message in messages]
    longest = max(map(len, parts))
    while longest > 40 and sum(min(len(part), longest) for part in parts) > tokens * 3:
        longest = longest * 3 // 4
    return "\n\n".join(
        part if _is_summary(message) else _clipped(part, longest)
        for part, message in zip(parts, messages, strict=True)
    )


def digest(messages: list[Message], tokens: int) -> str:
    """With no model: the earlier summary, and a short line for each turn since."""
    earlier = "\n".join(_body(message) for message in messages if _is_summary(message)).split("\n")
    kept = [row for row in earlier if row and not row.startswith((_LINE, _DROPPED))]
    turns: list[list[str]] = []
    for message in (message for message in messages if not _is_summary(message)):
        if message.source.kind in ASKING or not turns:
            turns.append([message.text if message.role == "user" else "(went on)", ""])
        if message.role == "assistant":
            turns[-1][1] = message.text or ", ".join(call.name for call in message.calls)
    lines = [row for row in earlier if row.startswith(_LINE)]
    lines += [f"{_LINE}{_short(asked)} → {_short(answer)}" for asked, answer in turns]
    size, first = sum(len(row.encode()) + 1 for row in (*kept, *lines)), 0
    while size > tokens * BYTES_PER_TOKEN and first < len(lines) - 1:
        size, first = size - len(lines[first].encode()) - 1, first + 1
    gap = [_DROPPED] if first > 0 or _DROPPED in earlier else []
    return "\n".join([*kept, *gap, *lines[first:]])


def checkpoint(compaction_id: str, summary: str, plan: Plan) -> v.UserMessage:
    parts = [_HEADING, summary, *(f"{_QUOTE}\n{ask.text}" for ask in plan.quoted)]
    source = Source("compact-checkpoint", compaction_id=compaction_id)
    images = [image for ask in plan.quoted for image in ask.images]
    content: tuple[Block, ...] = (*map(Text, parts), *images)
    return v.UserMessage(new_id(), "user", content, source, summary=True)


def _is_summary(message: Message) -> bool:
    return message.source.kind in SUMMARIES


def _body(summary: Message) -> str:
    """dsh, too, has it in the second block."""
    texts = [block.text for block in summary.content if isinstance(block, Text)]
    return "".join(texts[1:2] or texts)


def _spelt(message: Message) -> str:
    who = message.source.kind if message.role == "user" else message.role
    calls = [f"called {call.name} {call.arguments}" for call in message.calls]
    text = _body(message) if _is_summary(message) else attachments.with_labels(message)
    return "\n".join(
        filter(None, [f"[{'earlier summary' if _is_summary(message) else who}]", text, *calls])
    )


def _clipped(text: str, size: int) -> str:
    return text if len(text) <= size else f"{text[: size // 2]}[…]{text[-size // 2 :]}"


def _short(text: str) -> str:
    flat = " ".join(text[:1000].split())
    return flat if len(flat) <= 80 else flat[:79] + "…"

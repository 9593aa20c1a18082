"""`/context`, `/compact` and `/cost`"""

import asyncio
from collections import Counter

from wakeline.cli import terminal
from wakeline.cli.chat.keyboard import Keyboard
from wakeline.cli.chat.session import ChatSession
from wakeline.cli.views import index_notes, usage
from wakeline.events.errors import UsageError
from wakeline.projections.inbox import MENTION, USER_COMMAND
from wakeline.projections.index.logs import Scope
from wakeline.projections.instructions import SOURCE_KIND
from wakeline.projections.shortening import BYTES_PER_TOKEN, tokens_in
from wakeline.projections.state import State
from wakeline.projections.surface import COMMAND_TEXT, SKILL_TEXT
from wakeline.replay.usage import report
from wakeline.tools.builtin.skill import CATALOG

_PARTS = {
    "user": "your messages",
    "model": "replies",
    SOURCE_KIND: "instruction files",
    MENTION: "attached files",
    USER_COMMAND: "your commands",
    COMMAND_TEXT: "slash commands",
    SKILL_TEXT: "slash commands",
    CATALOG: "list of skills",
    "compact-checkpoint": "summary of earlier turns",
}


async def context(chat: ChatSession, _: Keyboard, text: str) -> None:
    handle = chat.begun()
    if (fitter := handle.context) is None:
        raise UsageError("this session runs in Claude Code, which manages its own context")
    parts, total = _estimates(handle.session.state), handle.session.state.tokens.total
    scale = total / max(parts.total(), 1)  # The server has counted the total, and not its parts.
    sizes = [(name, round(size * scale)) for name, size in parts.most_common() if size]
    sizes.append(("free", max(fitter.window - total, 0)))
    rows = [(name, f"{size:,}", f"{size / fitter.window:.0%}") for name, size in sizes]
    terminal.out(f"{total:,} of {fitter.window:,} tokens", "bold")
    terminal.out_lines((f"  {row}", None) for row in terminal.columns(rows, "<>>"))
    terminal.out(
        f"The parts are estimates. Compaction starts at {fitter.threshold:,} tokens.", "dim"
    )


async def compact(chat: ChatSession, _: Keyboard, text: str) -> None:
    if not (chat.handle and await chat.between_turns().compact()):
        terminal.note("there is nothing to compact yet")


async def cost(chat: ChatSession, _: Keyboard, text: str) -> None:
    session = chat.begun().session
    scope = Scope(session=session.header.id)
    spent = await asyncio.to_thread(report, [session.store], "model", scope, home=chat.options.home)
    if spent.rows:
        usage.show(spent, "list")
    else:
        terminal.note("this session has made no request yet", "dim")
    index_notes.report_damage(spent.damage)


def _estimates(state: State) -> Counter[str]:
    prompt = len(state.surface.system.encode()) // BYTES_PER_TOKEN
    parts = Counter({"system prompt": prompt, "tool definitions": state.tokens.fixed - prompt})
    tools: dict[str | None, str] = {}
    for message in state.surface.messages:
        tools |= {call.id: f"results of {call.name}" for call in message.calls}
        part = tools.get(message.tool_call_id) or _PARTS.get(message.source.kind, "notices")
        parts[part] += tokens_in(message)
    return parts

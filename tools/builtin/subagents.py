"""The tools for delegating. They know only the calling session's own children."""

from functools import partial
from typing import Annotated, Protocol

from msgspec import Meta, Struct

from wakeline.tools.contract import AnyTool, Arguments, Context, Needs, Nothing, ToolError, define

DELEGATING = "delegating"  # offered when there are templates, and depth to spare
MANAGING = "managing"  # and then once the session has delegated
ASKING = "asking"  # offered to a child
GROUPS = (DELEGATING, MANAGING, ASKING)

Name = Annotated[str, Meta(min_length=1, max_length=64, description="The subagent's name.")]
Words = Annotated[str, Meta(min_length=1)]


class Delegation(Arguments, frozen=True):
    name: Name
    template: Annotated[str, Meta(description="An id from list_subagent_templates.")]
    prompt: Annotated[
        Words, Meta(description="The whole task. It sees nothing of this conversation.")
    ]
    run_in_background: Annotated[bool, Meta(description="False to wait for its answer.")]


class Named(Arguments, frozen=True):
    name: Name


class Addressed(Named, frozen=True):
    message: Words


class Asking(Arguments, frozen=True):
    question: Words


class Outcome(Struct, frozen=True):
    session: str
    text: str


class Offered(Struct, frozen=True):
    id: str
    name: str
    description: str


class Listed(Struct, frozen=True):
    name: str
    template: str
    status: str  # working, idle, ended


class Children(Protocol):
    def templates(self) -> list[Offered]: ...
    def listing(self) -> list[Listed]: ...
    async def delegate(self, call_id: str, asked: Delegation) -> Outcome: ...
    async def message(self, name: str, text: str) -> None: ...
    async def interrupt(self, name: str) -> bool: ...
    async def delete(self, name: str) -> None: ...
    async def ask_parent(self, question: str) -> None: ...


_delegating = partial(define, effect="workspace", group=DELEGATING)
_managing = partial(define, effect="workspace", group=MANAGING)


@_delegating(
    "Hand a task to a new agent, under a name of your choice, in this workspace. Calls in one "
    "reply run at the same time. You are told when one in the background ends, so do not poll.",
    lambda outcome: outcome.text,
    concurrent=lambda _: True,
    needs=lambda args, _: Needs(loads=args.template),
)
async def subagent(args: Delegation, context: Context) -> Outcome:
    if not args.name.isprintable() or '"' in args.name or args.name != args.name.strip():
        raise ToolError("A name is one line, without quotes or spaces around it.")
    return await context.service(Children).delegate(context.call_id, args)


@_delegating(
    "List the kinds of subagent that you can start.",
    lambda offered: "\n".join(f"{t.id}: {t.name}. {t.description}" for t in offered),
)
async def list_subagent_templates(_: Nothing, context: Context) -> list[Offered]:
    return context.service(Children).templates()


@_managing(
    "List your subagents, each working, idle, or ended by a failure or a limit.",
    lambda rows: "\n".join(f"{r.name} ({r.template}): {r.status}" for r in rows) or "None.",
)
async def list_subagents(_: Nothing, context: Context) -> list[Listed]:
    return context.service(Children).listing()


@_managing("Wake a subagent with a message, or reach a busy one at its next step.")
async def message_subagent(args: Addressed, context: Context) -> str:
    await context.service(Children).message(args.name, args.message)
    return f'Sent to "{args.name}". You will be told when its turn ends.'


@_managing("Stop a subagent's work. It can be messaged again.")
async def interrupt_subagent(args: Named, context: Context) -> str:
    stopped = await context.service(Children).interrupt(args.name)
    return f'"{args.name}" {"was stopped" if stopped else "was not working"}; you can message it.'


@_managing("Stop a subagent for good, and free its name.")
async def delete_subagent(args: Named, context: Context) -> str:
    await context.service(Children).delete(args.name)
    return f'"{args.name}" is deleted, and its name is free.'


@define("Put a question to the agent that delegated to you.", effect="workspace", group=ASKING)
async def ask_parent(args: Asking, context: Context) -> str:
    await context.service(Children).ask_parent(args.question)
    return "Sent. The answer will come as a message; if you need it to go on, end your turn now."


TOOLS: tuple[AnyTool, ...] = (
    subagent,
    list_subagent_templates,
    list_subagents,
    message_subagent,
    interrupt_subagent,
    delete_subagent,
    ask_parent,
)

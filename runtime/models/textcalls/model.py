"""A model whose written calls come back as real ones."""

from msgspec.structs import replace

from wakeline.events import jsontext
from wakeline.events.messages import Block, Call, Text
from wakeline.events.vocabulary import Route
from wakeline.runtime.models.base import DeltaKind, Model, OnDelta, Reply, Request, Window
from wakeline.runtime.models.textcalls.offer import Offer
from wakeline.runtime.models.textcalls.scanner import Scanner


class TextCalls(Model):
    def __init__(self, model: Model, native_tools: bool = True) -> None:
        self._model = model
        self._native_tools = native_tools

    async def stream(self, request: Request, on_delta: OnDelta) -> Reply:
        if not request.tools:
            return await self._model.stream(request, on_delta)
        scanner = Scanner(Offer(request, self._native_tools), lambda text: on_delta("text", text))

        def on_raw_delta(kind: DeltaKind, text: str) -> None:
            if kind == "text":
                scanner.feed(text)
            else:
                on_delta(kind, text)

        reply = await self._model.stream(request, on_raw_delta)
        scanner.close()
        if not scanner.calls:
            return reply
        if any(isinstance(block, Call) for block in reply.content):
            # Only now is it known to be text. Run too, it might do the same thing twice.
            on_delta("text", "".join(scanner.markup))
            return reply
        return _with_calls(reply, "".join(scanner.prose), scanner.calls)

    async def served_window(self, route: Route) -> Window | None:
        return await self._model.served_window(route)

    async def aclose(self) -> None:
        await self._model.aclose()


def _with_calls(reply: Reply, prose: str, calls: list[Call]) -> Reply:
    kept: list[Block] = [block for block in reply.content if not isinstance(block, Text)]
    # Signatures of reasoning go by its place in the reply.
    state = reply.replay_state if tuple(kept) == reply.content[: len(kept)] else None
    if prose := prose.rstrip():
        kept.append(Text(jsontext.well_formed(prose)))
    return replace(reply, content=(*kept, *calls), replay_state=state)

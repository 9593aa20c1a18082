"""OpenAI Responses. Nothing is stored at the server, so reasoning goes back encrypted."""

from dataclasses import dataclass, field
from typing import Any

from wakeline.events import jsontext
from wakeline.events.messages import Block, Call, Message, Reasoning, Text
from wakeline.runtime.models import errors, wire
from wakeline.runtime.models.base import DeltaKind, OnDelta, Request
from wakeline.runtime.models.errors import ModelError
from wakeline.runtime.models.openai import usage_of
from wakeline.runtime.models.wire import Json, PartialCall

API = "responses"

# For each event with a `delta`: the type of item that it belongs to, and how it is shown.
_DELTAS: dict[str, tuple[str, DeltaKind]] = {
    "response.output_text.delta": ("message", "text"),
    "response.refusal.delta": ("message", "text"),
    "response.reasoning_summary_text.delta": ("reasoning", "reasoning"),
    "response.reasoning_text.delta": ("reasoning", "reasoning"),
    "response.function_call_arguments.delta": ("function_call", "progress"),
}
_SHOWN_AS = dict(_DELTAS.values())


class Responses(wire.Adapter):
    PATH = "/responses"
    HISTORY = b"input"

    def assembler(self, on_delta: OnDelta) -> wire.Assembler:
        return _Assembler(on_delta)

    def settings(self, request: Request) -> Json:
        body: Json = {"model": request.route.model, "stream": True, "store": False}
        if request.wire.encrypted_reasoning:
            body["include"] = ["reasoning.encrypted_content"]
        if limit := request.max_tokens():
            body["max_output_tokens"] = limit
        if effort := request.reasoning_effort:
            body["reasoning"] = {"effort": effort}
        if request.wire.reasoning_summary:
            body["reasoning"] = body.get("reasoning", {}) | {"summary": "auto"}
        if request.system:
            body["instructions"] = request.system
        if request.tools:  # strict mode would demand every optional argument
            body["tools"] = [
                {"type": "function", "name": tool.name, "description": tool.description}
                | {"parameters": tool.parameters, "strict": False}
                for tool in request.tools
            ]
        return body

    def extend(self, parts: list[bytes], message: Message, request: Request) -> None:
        content: Any = wire.visible_text(message)
        if images := wire.images(message):
            shown = [{"type": "input_image", "image_url": i.url, "detail": "auto"} for i in images]
            content = [{"type": "input_text", "text": content}, *shown]
        items: list[Json] = []
        if message.role == "assistant":
            items = self._reply_items(message, wire.own_state(message, request, API))
        elif message.role == "tool":
            call_id = self.ids.latest.get(message.tool_call_id)
            items = [{"type": "function_call_output", "call_id": call_id, "output": content}]
        elif content:
            items = [{"role": "user", "content": content}]
        parts += map(jsontext.encode, items)

    def _reply_items(self, message: Message, state: Json) -> list[Json]:
        items: list[Json] = []
        for index, block in enumerate(message.content):
            kept = state.get("items", {}).get(str(index), {})
            if isinstance(block, Text) and block.text:
                items.append({"type": "message", "role": "assistant", "content": block.text} | kept)
            elif isinstance(block, Call):
                call = {"call_id": self.ids.assign(block.id), "name": wire.plain_name(block.name)}
                arguments = wire.object_arguments(block)
                items.append({"type": "function_call", **call, "arguments": arguments})
            elif isinstance(block, Reasoning) and kept:
                summary = [{"type": "summary_text", "text": block.text}] if block.text else []
                items.append({"type": "reasoning", "summary": summary} | kept)
        # The API refuses reasoning that no message or call follows, as a cut-off reply leaves.
        while items and items[-1]["type"] == "reasoning":
            items.pop()
        return items


@dataclass(slots=True)
class _Item:
    type: str
    keys: set[object]  # its id and its output index, as far as the server sends them
    call: PartialCall  # its parts hold the text of every type of item
    kept: Json = field(default_factory=dict)  # the fields that go back with it
    is_done: bool = False


class _Assembler(wire.Assembler):
    def __init__(self, on_delta: OnDelta) -> None:
        super().__init__(on_delta)
        self._items: list[_Item] = []

    def feed(self, event: Json) -> None:
        kind = event.get("type")
        if kind in _DELTAS:
            type_, shown_as = _DELTAS[kind]
            item = self._open_item(type_, event) or self._add(type_, event)
            self.take(item.call.parts, event["delta"], shown_as)
        elif kind == "response.output_item.added":
            self._describe(self._add(event["item"]["type"], event), event["item"])
        elif kind == "response.output_item.done":
            self._complete(event)
        elif kind == "response.reasoning_summary_part.added":
            if (thought := self._open_item("reasoning", event)) and thought.call.parts:
                self.take(thought.call.parts, "\n\n", "reasoning")
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self._finish(kind.removeprefix("response."), event["response"])
        elif kind == "error" or (kind is None and event.get("error")):
            raise _failure(event.get("error") or event)

    def feed_done(self) -> None:
        self.closed = True  # only `response.completed` says that the reply is whole

    def content(self) -> tuple[tuple[Block, ...], Any]:
        blocks: list[Block] = []
        kept: dict[str, Json] = {}
        for item in self._items:
            text = wire.joined(item.call.parts)
            if item.type == "function_call":
                blocks.append(item.call.block())
            elif item.type == "reasoning" and (text or item.kept):
                blocks.append(Reasoning(text))
            elif item.type == "message" and text:
                blocks.append(Text(text))
            else:
                continue
            if item.kept:
                kept[str(len(blocks) - 1)] = item.kept
        return tuple(blocks), {"api": API, "items": kept} if kept else None

    def _open_item(self, type_: str, event: Json) -> _Item | None:
        """The item that an event is about. llama.cpp names none, and then it is the latest."""
        keys, latest = _keys(event), None
        for item in reversed(self._items):
            if item.type == type_ and not item.is_done:
                if keys & item.keys:
                    return item
                latest = latest or item
        return latest

    def _add(self, type_: str, event: Json) -> _Item:
        self.grow(wire.BLOCK_SIZE)
        item = _Item(wire.string(type_), _keys(event), PartialCall())
        self._items.append(item)
        if type_ == "function_call":
            self.calls.append(item.call)
        return item

    def _describe(self, item: _Item, fields: Json) -> None:
        item.call.id = wire.string(fields.get("call_id")) or item.call.id
        item.call.name = wire.string(fields.get("name")) or item.call.name
        if item.type == "message" and fields.get("phase"):
            item.kept = {"phase": wire.string(fields["phase"])}

    def _complete(self, event: Json) -> None:
        fields = event["item"]
        item = self._open_item(fields["type"], event) or self._add(fields["type"], event)
        self._describe(item, fields)
        item.is_done = True
        if item.type == "function_call" and fields.get("arguments"):
            self.size -= len(item.call.text)
            item.call.parts = []  # the finished item has them whole
        if not item.call.parts and item.type in _SHOWN_AS:
            self.take(item.call.parts, _text_of(fields), _SHOWN_AS[item.type])
        # Only this event has all of the encrypted content. Without it, the item cannot go back.
        if item.type == "reasoning" and (secret := wire.string(fields.get("encrypted_content"))):
            self.grow(len(secret))
            item.kept = {"id": wire.string(fields.get("id")), "encrypted_content": secret}

    def _finish(self, status: str, response: Json) -> None:
        self.finished = self.closed = True
        if usage := response.get("usage"):
            self.usage = usage_of(usage, "input_tokens", "output_tokens", response)
        if not self._items:  # a gateway may send nothing but the whole response
            for fields in response.get("output") or ():
                self._complete({"item": fields})
        reason = (response.get("incomplete_details") or {}).get("reason")
        if status == "failed":
            self.failure = _failure(response.get("error") or {})
        elif reason == "content_filter":
            self.failure = ModelError("REFUSED", "the provider's content filter stopped the reply")
        elif reason == "max_output_tokens":
            self.cut_off = True
        elif status != "completed" or response.get("status") not in (None, status):
            self.end_unknown(str(reason or response.get("status") or status))


def _keys(event: Json) -> set[object]:
    item = event.get("item") or {}
    named = (event.get("output_index"), event.get("item_id"), item.get("id"), item.get("call_id"))
    return {key for key in named if key is not None}


def _text_of(item: Json) -> Any:
    if item["type"] == "function_call":
        return item.get("arguments")
    parts = item.get("summary") or item.get("content") or ()
    texts = (wire.string(part.get("text") or part.get("refusal")) for part in parts)
    return ("\n\n" if item["type"] == "reasoning" else "").join(texts)


def _failure(error: Any) -> ModelError:
    """This API names its passing faults, so any other code means that the request is at fault."""
    has_code = isinstance(error, dict) and error.get("code")
    return errors.from_event(error, unknown_status=400 if has_code else 500)

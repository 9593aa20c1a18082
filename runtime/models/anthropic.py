"""Anthropic Messages, with prompt caching and signed thinking blocks."""

from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from wakeline.events import jsontext
from wakeline.events.formats import counts
from wakeline.events.messages import Block, Call, Message, Reasoning, Text
from wakeline.runtime.models import errors, wire
from wakeline.runtime.models.base import OnDelta, Request
from wakeline.runtime.models.errors import ModelError
from wakeline.runtime.models.wire import Json, PartialCall

API = "anthropic"
DEFAULT_MAX_TOKENS = 32_000  # the API has no default
_CACHE = {"type": "ephemeral"}
_THOUGHTS = ("thinking", "redacted_thinking")
_GOOD_ENDINGS = ("end_turn", "tool_use", "stop_sequence")
_CUT_OFF = ("max_tokens", "model_context_window_exceeded")


class Messages(wire.Adapter):
    PATH = "/v1/messages"

    def headers(self, key: str | None) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})

    def assembler(self, on_delta: OnDelta) -> wire.Assembler:
        return _Assembler(on_delta)

    def settings(self, request: Request) -> Json:
        body: Json = {"model": request.route.model}
        body["max_tokens"] = request.max_tokens(DEFAULT_MAX_TOKENS)
        # At the top level this marks the newest block, so no byte of the history has to move.
        body |= {"stream": True, "cache_control": _CACHE}
        options, effort = request.wire, request.reasoning_effort
        if options.adaptive_thinking and options.reasoning_summary:
            body["thinking"] = {"type": "adaptive", "display": "summarized"}
        elif options.adaptive_thinking and effort:
            body["thinking"] = {"type": "adaptive"}
        if effort:
            body["output_config"] = {"effort": effort}
        if request.tools:
            body["tools"] = [
                {"name": t.name, "description": t.description, "input_schema": t.parameters}
                for t in request.tools
            ]
        if request.system:  # a second mark, which other sessions share
            body["system"] = [{"type": "text", "text": request.system, "cache_control": _CACHE}]
        return body

    def extend(self, parts: list[bytes], message: Message, request: Request) -> None:
        role = "assistant" if message.role == "assistant" else "user"
        if role == "assistant":
            blocks = _assistant_blocks(message, request, self.ids)
        else:
            blocks = _user_blocks(message, self.ids)
        if not blocks:
            return
        opening, inner = b'{"role":"%s","content":[' % role.encode(), jsontext.encode(blocks)[1:-1]
        # Roles must alternate, and all the results of a reply belong in one message.
        if parts and parts[-1].startswith(opening):
            parts[-1] = b"%s,%s]}" % (parts[-1][:-2], inner)
        else:
            parts.append(b"%s%s]}" % (opening, inner))


def _user_blocks(message: Message, ids: wire.CallIds) -> list[Json]:
    text = wire.visible_text(message)
    blocks: list[Json] = [{"type": "text", "text": text}] if text.strip() else []
    for image in (images := wire.images(message)):
        media_type, _, data = image.url.removeprefix("data:").partition(";base64,")
        source = {"type": "base64", "media_type": media_type, "data": data}
        blocks.append({"type": "image", "source": source})
    if message.role != "tool":
        return blocks
    result: Json = {"type": "tool_result", "tool_use_id": ids.latest.get(message.tool_call_id)}
    result["content"] = blocks if images else text or "[no output]"
    return [result | {"is_error": True} if message.is_error else result]


def _assistant_blocks(message: Message, request: Request, ids: wire.CallIds) -> list[Json]:
    state = {} if wire.is_stale(message, request) else wire.own_state(message, request, API)
    proofs = state.get("thinking", {})
    blocks: list[Json] = []
    for index, block in enumerate(message.content):
        if isinstance(block, Text) and block.text.strip():
            blocks.append({"type": "text", "text": block.text})
        elif isinstance(block, Call):
            call = {"id": ids.assign(block.id), "name": wire.plain_name(block.name)}
            arguments = jsontext.as_object(block.arguments) or {}
            blocks.append({"type": "tool_use", **call, "input": arguments})
        elif isinstance(block, Reasoning) and (proof := proofs.get(str(index))):
            if "data" in proof:
                blocks.append({"type": "redacted_thinking", **proof})
            else:
                blocks.append({"type": "thinking", "thinking": block.text, **proof})
    # Thinking alone is what a reply that was cut off leaves, and the API refuses it.
    return blocks if any(block["type"] in ("text", "tool_use") for block in blocks) else []


class _Open(Struct):
    start: Json
    parts: list[str] = field(default_factory=list)
    signature: list[str] = field(default_factory=list)
    call: PartialCall | None = None


class _Assembler(wire.Assembler):
    def __init__(self, on_delta: OnDelta) -> None:
        super().__init__(on_delta)
        self._blocks: list[_Open] = []
        self._by_index: dict[int, _Open] = {}  # a server may use an index again
        self._counts: Json = {}

    def feed(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                self._delta(self._by_index[event["index"]], event["delta"])
            case "content_block_start":
                self._start(event["index"], event["content_block"])
            case "message_start":
                self._count(event["message"].get("usage"))
            case "message_delta":
                self._count(event.get("usage"))
                if reason := event["delta"].get("stop_reason"):
                    self._finish(reason, event["delta"].get("stop_details") or {})
            case "message_stop":
                self.finished = self.closed = True
            case "error":
                raise errors.from_event(event["error"])

    def content(self) -> tuple[tuple[Block, ...], Any]:
        blocks: list[Block] = []
        proofs: dict[str, Json] = {}
        for block in self._blocks:
            kind, text = block.start["type"], wire.joined(block.parts)
            if block.call:
                blocks.append(block.call.block())
            elif kind in _THOUGHTS:
                if kind == "redacted_thinking":
                    proofs[str(len(blocks))] = {"data": block.start["data"]}
                elif block.signature:
                    proofs[str(len(blocks))] = {"signature": "".join(block.signature)}
                blocks.append(Reasoning(text))
            elif text:
                blocks.append(Text(text))
        return tuple(blocks), {"api": API, "thinking": proofs} if proofs else None

    def _start(self, index: int, start: Json) -> None:
        self.grow(wire.BLOCK_SIZE + len(wire.string(start.get("data"))))
        block = self._by_index[index] = _Open(start)
        self._blocks.append(block)
        if start["type"] == "tool_use":
            block.call = PartialCall(wire.string(start.get("id")), wire.string(start.get("name")))
            self.calls.append(block.call)
            if start.get("input"):  # compatible servers may send it whole
                self.take(block.call.parts, jsontext.encode(start["input"]).decode())
        else:
            self._delta(block, start)

    def _delta(self, block: _Open, delta: Json) -> None:
        text, thought = wire.string(delta.get("text")), wire.string(delta.get("thinking"))
        thinks = block.start["type"] in _THOUGHTS
        if (text and (thinks or block.call)) or (thought and not thinks):
            raise ValueError("a delta for another kind of block")
        self.take(block.parts, text, "text")
        self.take(block.parts, thought, "reasoning")
        self.take(block.signature, delta.get("signature"))
        if block.call:
            self.take(block.call.parts, delta.get("partial_json"))

    def _finish(self, reason: str, details: Json) -> None:
        self.finished, self.cut_off = True, reason in _CUT_OFF
        if reason == "refusal":
            causes = filter(None, map(details.get, ("category", "explanation")))
            message = ": ".join(["the model refused to continue this conversation", *causes])
            self.failure = ModelError("REFUSED", message)
        elif reason not in _GOOD_ENDINGS and not self.cut_off:
            self.end_unknown(reason)

    def _count(self, usage: Json | None) -> None:
        """Counts are cumulative, and an event leaves out those that did not change."""
        if not usage:
            return
        self._counts |= {name: value for name, value in usage.items() if value}
        given = self._counts.get
        self.usage = replace(
            counts.of_claude(self._counts),
            input_tokens=wire.count(given("input_tokens")),
            output_tokens=wire.count(given("output_tokens")),
            cache_read_tokens=wire.count(given("cache_read_input_tokens")),
            cache_write_tokens=wire.count(given("cache_creation_input_tokens")),
            reasoning_tokens=wire.count(given("output_tokens_details", {}).get("thinking_tokens")),
        )

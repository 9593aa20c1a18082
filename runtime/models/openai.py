"""OpenAI-compatible chat completions: DeepSeek, OpenRouter, Gemini, Ollama, vLLM, llama.cpp.

Reasoning has no standard field. DeepSeek and llama.cpp send `reasoning_content`; OpenRouter,
Ollama and vLLM send `reasoning`; OpenRouter adds signed `reasoning_details`. Each gets back
what it sent, under the name that it used.
"""

from typing import Any

from wakeline.events import jsontext
from wakeline.events.messages import (
    Block,
    Call,
    Message,
    Reasoning,
    Source,
    Text,
    Usage,
    service_tier,
)
from wakeline.runtime.models import errors, wire
from wakeline.runtime.models.base import OnDelta, Request
from wakeline.runtime.models.errors import ModelError
from wakeline.runtime.models.wire import Json, PartialCall

API = "openai"
_GOOD_ENDINGS = (
    "stop",
    "tool_calls",
    "function_call",
    "eos",
    "eos_token",
    "end_turn",
    "stop_sequence",
)
_CUT_OFF = ("length", "max_tokens", "model_length")
_RECEIVED = Message("", "assistant", (Text(wire.AFTER_RESULTS),), Source("wire"))
# Gemini documents this value for calls that another model made.
_UNSIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}


class ChatCompletions(wire.Adapter):
    PATH = "/chat/completions"

    def __init__(self) -> None:
        super().__init__()
        self._after_results: tuple[bytes, list[Json]] = (b"", [])  # a part, and the images in it

    def assembler(self, on_delta: OnDelta) -> wire.Assembler:
        return _Assembler(on_delta)

    def settings(self, request: Request) -> Json:
        route = request.route
        body: Json = {"model": route.model, "stream": True}
        body["stream_options"] = {"include_usage": True}
        if limit := request.max_tokens():
            usual = "max_completion_tokens" if route.provider == "openai" else "max_tokens"
            body[request.wire.max_tokens_field or usual] = limit
        if effort := request.reasoning_effort:
            body["reasoning_effort"] = effort
        if route.provider == "openrouter" and route.model.startswith("anthropic/"):
            body["cache_control"] = {"type": "ephemeral"}  # these cache only when asked
        if request.tools:
            body["tools"] = [{"type": "function", "function": tool} for tool in request.tools]
        return body

    def opening(self, request: Request) -> list[bytes]:
        system = {"role": "system", "content": request.system}
        return [jsontext.encode(system)] if request.system else []

    def extend(self, parts: list[bytes], message: Message, request: Request) -> None:
        text, images = wire.visible_text(message), wire.images(message)
        shown = [{"type": "image_url", "image_url": {"url": image.url}} for image in images]
        if message.role == "tool":
            row: Json = {"role": "tool", "tool_call_id": message.tool_call_id, "content": text}
            # A result holds only text, so one user message after the last result has the images.
            part, earlier = self._after_results
            if parts and parts[-1] is part:
                shown[:0] = earlier
                parts.pop()
            parts.append(jsontext.encode(row))
            if shown:
                parts.append(_result_images(shown, request))
                self._after_results = (parts[-1], shown)
        elif message.role == "assistant" and (text or message.calls):
            parts.append(jsontext.encode(_assistant(message, text, request)))
        elif text or shown:
            content = [{"type": "text", "text": text}, *shown] if shown else text
            parts.append(jsontext.encode({"role": "user", "content": content}))


def _result_images(shown: list[Json], request: Request) -> bytes:
    reply = _assistant(_RECEIVED, _RECEIVED.text, request)
    images = {"role": "user", "content": [{"type": "text", "text": wire.RESULT_IMAGES}, *shown]}
    return jsontext.encode([reply, images] if request.wire.alternate_roles else [images])[1:-1]


def _assistant(message: Message, text: str, request: Request) -> Json:
    row: Json = {"role": "assistant", "content": text}
    state = wire.own_state(message, request, API)
    if request.wire.reasoning_content or request.route.provider == "deepseek":
        row["reasoning_content"] = ""  # demanded even where there was none
    if details := state.get("reasoningDetails"):
        is_claudes = "claude" in f"{message.source.model} {details[0].get('format')}"
        if not (is_claudes and wire.is_stale(message, request)):
            row["reasoning_details"] = details
    elif name := state.get("reasoningField"):
        row[name] = "".join(b.text for b in message.content if isinstance(b, Reasoning))
    if calls := message.calls:
        extras = state.get("callExtras", {})
        if request.wire.thought_signatures and not extras:
            extras = {calls[0].id: _UNSIGNED}
        row["tool_calls"] = [_call(call) | extras.get(call.id, {}) for call in calls]
    return row


def _call(call: Call) -> Json:
    function = {"name": call.name, "arguments": wire.object_arguments(call)}
    return {"id": call.id, "type": "function", "function": function}


class _Assembler(wire.Assembler):
    def __init__(self, on_delta: OnDelta) -> None:
        super().__init__(on_delta)
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._reasoning_field: str | None = None
        self._details: list[Json] = []
        self._by_index: dict[int | None, PartialCall] = {}
        self._extras: list[tuple[PartialCall, Json]] = []

    def feed(self, event: Json) -> None:
        if usage := event.get("usage"):
            self.usage = usage_of(usage, "prompt_tokens", "completion_tokens", event)
        if error := event.get("error"):
            raise errors.from_event(error)
        for choice in event.get("choices") or ():
            self._delta(choice.get("delta") or {})
            if error := choice.get("error"):
                raise errors.from_event(error)
            if reason := choice.get("finish_reason"):
                self._finish(reason)

    def content(self) -> tuple[tuple[Block, ...], Any]:
        blocks: list[Block] = []
        if self._reasoning:
            blocks.append(Reasoning(wire.joined(self._reasoning)))
        if self._text:
            blocks.append(Text(wire.joined(self._text)))
        blocks += [call.block() for call in self.calls]
        state = {
            "reasoningField": self._reasoning_field,
            "reasoningDetails": self._details,
            "callExtras": {call.id: extra for call, extra in self._extras},
        }
        state = {name: value for name, value in state.items() if value}
        return tuple(blocks), {"api": API, **state} if state else None

    def _finish(self, reason: str) -> None:
        self.finished, self.cut_off = True, reason.lower() in _CUT_OFF
        if reason == "content_filter":
            self.failure = ModelError("REFUSED", "the provider's content filter stopped the reply")
        elif reason.lower() not in _GOOD_ENDINGS and not self.cut_off:
            self.end_unknown(reason)

    def _delta(self, delta: Json) -> None:
        name = "reasoning" if delta.get("reasoning") else "reasoning_content"
        if (thought := delta.get(name)) is not None:
            self._reasoning_field = name if thought else self._reasoning_field or name
            self.take(self._reasoning, thought, "reasoning")
        for detail in delta.get("reasoning_details") or ():
            self._detail(detail)
        text = delta.get("content") or delta.get("refusal")
        if isinstance(text, list):  # parts, as Mistral sends them
            text = "".join(part.get("text") or "" for part in text)
        self.take(self._text, text, "text")
        for piece in delta.get("tool_calls") or ():
            self._call_piece(piece)

    def _detail(self, piece: Json) -> None:
        """Text and summaries stream in pieces, and a signature is valid only over the whole."""
        name = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(piece.get("type", ""))
        last = self._details[-1] if self._details else {}
        self.grow(sum(len(str(value)) for value in piece.values()))
        if name and all(last.get(key) == piece.get(key) for key in ("type", "index")):
            whole = (last.get(name) or "") + (piece.get(name) or "")
            last.update({key: value for key, value in piece.items() if value}, **{name: whole})
        else:
            self._details.append(piece)

    def _call_piece(self, piece: Json) -> None:
        function = piece.get("function") or {}
        call_id, name = str(piece.get("id") or ""), str(function.get("name") or "")
        arguments = function.get("arguments") or ""
        if not isinstance(arguments, str):
            arguments = jsontext.encode(arguments).decode()
        if (
            call_id
            and arguments
            and any((c.id, c.name) == (call_id, name) and c.text == arguments for c in self.calls)
        ):
            return  # some servers send a call again, whole, at the end
        call = self._call_for(piece.get("index"), call_id, name, arguments)
        call.id, call.name = call.id or call_id, call.name or name
        self.take(call.parts, arguments)
        if extra := piece.get("extra_content"):  # Gemini's thought signature
            self.grow(len(str(extra)))
            self._extras.append((call, {"extra_content": extra}))

    def _call_for(self, index: int | None, call_id: str, name: str, arguments: str) -> PartialCall:
        """Servers repeat, blank or omit ids and indexes, so no one of them can be trusted."""
        current = self._by_index.get(index)
        if current and call_id and current.id and call_id != current.id:
            known = next((call for call in self.calls if call.id == call_id), None)
            current = known or (None if name else current)
        elif current and name and current.name:
            starts_anew = arguments.lstrip().startswith("{") or not (arguments or call_id)
            if name != current.name or (starts_anew and not jsontext.is_cut_short(current.text)):
                current = None
        elif current is None and index is None and not name and self.calls:
            current = self.calls[-1]
        if current is None:
            self.grow(wire.BLOCK_SIZE)
            current = PartialCall()
            self.calls.append(current)
        self._by_index[index] = current
        return current


def usage_of(usage: Json, input_key: str, output_key: str, response: Json) -> Usage:
    """Chat completions and Responses report usage alike, under different keys."""
    cached = usage.get(f"{input_key}_details") or {}
    read = wire.count(cached.get("cached_tokens") or usage.get("prompt_cache_hit_tokens"))
    written = wire.count(cached.get("cache_write_tokens"))
    prompt, output = wire.count(usage.get(input_key)), wire.count(usage.get(output_key))
    reasoning = wire.count((usage.get(f"{output_key}_details") or {}).get("reasoning_tokens"))
    # Gemini charges for its thinking as output, but counts it only in the total.
    unlisted = max(wire.count(usage.get("total_tokens")) - prompt - output, 0) if prompt else 0
    uncached = max(prompt - read - written, 0)
    tokens = (uncached, output + unlisted, read, written, reasoning or unlisted)
    return Usage(*tokens, _cost(usage), service_tier=service_tier(response.get("service_tier")))


def _cost(usage: Json) -> float | None:
    """OpenRouter's figure. With the user's own upstream key, `cost` is only OpenRouter's fee."""
    parts = [usage.get("cost")]
    if usage.get("is_byok") is True:
        parts.append((usage.get("cost_details") or {}).get("upstream_inference_cost"))
    known = [part for part in parts if isinstance(part, int | float) and 0 <= part <= 1e9]
    return round(float(sum(known)), 10) if len(known) == len(parts) else None

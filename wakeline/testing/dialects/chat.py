"""OpenAI chat completions."""

import json
from collections.abc import Iterator

from wakeline.events.messages import Call
from wakeline.runtime.models.script import Choice, Said, ScriptedUsage
from wakeline.testing.dialects.base import (
    Dialect,
    Json,
    Pairing,
    Rejected,
    check_alternation,
    pieces,
    sse,
    text_of,
)


class Chat(Dialect):
    PATH = "/chat/completions"
    OVERFLOW = (
        "This model's maximum context length is {window} tokens. However, your messages resulted "
        "in {tokens} tokens."
    )

    def history(self, body: Json) -> list[Said]:
        pairing = Pairing()
        for message in body["messages"]:
            if message["role"] == "tool":
                pairing.result(message["tool_call_id"])
                continue
            pairing.settled()
            for call in message.get("tool_calls") or ():
                pairing.call(call["id"])
                try:
                    json.loads(call["function"]["arguments"])
                except ValueError:
                    raise Rejected(f"the arguments of {call['id']} are not JSON") from None
        pairing.settled()
        if self.checks.alternate_roles:
            roles = ["call" if m.get("tool_calls") else m["role"] for m in body["messages"]]
            check_alternation(roles)
        return [Said(m["role"], text_of(m.get("content"))) for m in body["messages"]]

    def stream(self, body: Json, choice: Choice) -> Iterator[bytes]:
        head = {"id": "chatcmpl-mock", "object": "chat.completion.chunk", "created": 1}
        head["model"] = body["model"]

        def chunk(delta: Json, finish: str | None = None) -> bytes:
            return sse(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

        yield chunk({"role": "assistant", "content": ""})
        yield from (chunk({"reasoning_content": part}) for part in pieces(choice.reply.reasoning))
        yield from (chunk({"content": part}) for part in pieces(choice.reply.text))
        calls = [block for block in choice.content if isinstance(block, Call)]
        for index, call in enumerate(calls):
            yield chunk({"tool_calls": [{"index": index} | _tool_call(call, "")]})
            for part in pieces(call.arguments):
                yield chunk({"tool_calls": [{"index": index, "function": {"arguments": part}}]})
        yield chunk({}, _finish_reason(choice))
        if (body.get("stream_options") or {}).get("include_usage"):
            yield sse(head | {"choices": [], "usage": _usage(choice.reply.usage)})
        yield b"data: [DONE]\n\n"

    def whole(self, body: Json, choice: Choice) -> Json:
        message: Json = {"role": "assistant", "content": choice.reply.text or None}
        if choice.reply.reasoning:
            message["reasoning_content"] = choice.reply.reasoning
        if calls := [block for block in choice.content if isinstance(block, Call)]:
            message["tool_calls"] = [_tool_call(call, call.arguments) for call in calls]
        only = {"index": 0, "message": message, "finish_reason": _finish_reason(choice)}
        head = {"id": "chatcmpl-mock", "object": "chat.completion", "created": 1}
        usage = _usage(choice.reply.usage)
        return head | {"model": body["model"], "choices": [only], "usage": usage}

    def error(self, status: int, message: str) -> Json:
        kind = "server_error" if status >= 500 else "invalid_request_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": None}}


def _tool_call(call: Call, arguments: str) -> Json:
    function = {"name": call.name, "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function}


def _finish_reason(choice: Choice) -> str:
    return "length" if choice.reply.cut_off else "tool_calls" if choice.reply.calls else "stop"


def _usage(used: ScriptedUsage) -> Json:
    prompt = used.input + used.cache_read + used.cache_write
    cached = {"cached_tokens": used.cache_read, "cache_write_tokens": used.cache_write}
    return {
        "prompt_tokens": prompt,
        "completion_tokens": used.output,
        "total_tokens": prompt + used.output,
        "prompt_tokens_details": cached,
    }

"""Anthropic Messages, which dsh speaks too."""

from collections.abc import Iterator
from itertools import pairwise

from wakeline.events import jsontext
from wakeline.events.messages import Block, Call, Reasoning, Text, new_id
from wakeline.runtime.models.script import Choice, Said, ScriptedUsage
from wakeline.testing.dialects import signatures
from wakeline.testing.dialects.base import Dialect, Json, Pairing, Rejected, pieces, sse, text_of

_ERROR_TYPES = {401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}


class Messages(Dialect):
    PATH = "/messages"
    OVERFLOW = "prompt is too long: {tokens} tokens > {window} maximum"

    def history(self, body: Json) -> list[Said]:
        pairing, said = Pairing(), [Said("system", text_of(body.get("system")))]
        for message in body["messages"]:
            content = message["content"]
            blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
            if not blocks:
                raise Rejected("a message has no content")
            if message["role"] == "assistant":
                pairing.settled()
                _check_reply(blocks, pairing)
                said.append(Said("assistant", text_of(blocks)))
                continue
            for block in blocks:
                if block["type"] == "tool_result":
                    pairing.result(block["tool_use_id"])
                    said.append(Said("tool", text_of(block.get("content"))))
                else:
                    pairing.settled()
                    if block["type"] != "image":  # It belongs to the text before it.
                        said.append(Said(message["role"], block.get("text", "")))
            pairing.settled()
        pairing.settled()
        if len(set(pairing.seen)) < len(pairing.seen):
            raise Rejected("`tool_use` ids must be unique")
        roles = [message["role"] for message in body["messages"]]
        if self.checks.alternate_roles and any(a == b for a, b in pairwise(roles)):
            raise Rejected('roles must alternate between "user" and "assistant"')
        if self.checks.signatures:
            signatures.check(body)
        return said

    def stream(self, body: Json, choice: Choice) -> Iterator[bytes]:
        def event(name: str, **fields: object) -> bytes:
            return sse({"type": name, **fields}, name)

        usage = _usage(choice.reply.usage)
        yield event("message_start", message=_message(body, usage | {"output_tokens": 0}))
        for index, block in enumerate(choice.content):
            start, deltas = _block(block, self._signature(body, choice))
            yield event("content_block_start", index=index, content_block=start)
            yield from (event("content_block_delta", index=index, delta=d) for d in deltas)
            yield event("content_block_stop", index=index)
        end = {"stop_reason": _stop_reason(choice), "stop_sequence": None}
        yield event("message_delta", delta=end, usage={"output_tokens": usage["output_tokens"]})
        yield event("message_stop")

    def whole(self, body: Json, choice: Choice) -> Json:
        content = [_whole_block(block, self._signature(body, choice)) for block in choice.content]
        ending = {"content": content, "stop_reason": _stop_reason(choice)}
        return _message(body, _usage(choice.reply.usage)) | ending

    def error(self, status: int, message: str) -> Json:
        kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": message}}

    def _signature(self, body: Json, choice: Choice) -> str:
        thinking = choice.reply.reasoning
        is_bound = thinking and self.checks.signatures
        return signatures.bound(body, thinking) if is_bound else signatures.unbound(thinking)


def _check_reply(blocks: list[Json], pairing: Pairing) -> None:
    for block in blocks:
        if block["type"] == "tool_use":
            pairing.call(block["id"])
            if not isinstance(block["input"], dict):
                raise Rejected(f"the input of {block['id']} is not an object")
        elif block["type"] == "text" and not block["text"].strip():
            raise Rejected("a text block is blank")
        elif (signature := block.get("signature")) and not signatures.covers(signature, block):
            raise Rejected("a thinking block does not match its signature")


def _message(body: Json, usage: Json) -> Json:
    # Claude Code takes replies with the same id for parts of one.
    head = {"id": f"msg_{new_id()}", "type": "message", "role": "assistant", "model": body["model"]}
    return head | {"content": [], "stop_reason": None, "stop_sequence": None, "usage": usage}


def _block(block: Block, signature: str) -> tuple[Json, list[Json]]:
    """Return a block's start and its deltas."""
    if isinstance(block, Call):
        start = {"type": "tool_use", "id": block.id, "name": block.name, "input": {}}
        parts = pieces(block.arguments)
        return start, [{"type": "input_json_delta", "partial_json": part} for part in parts]
    if isinstance(block, Reasoning):
        deltas = [{"type": "thinking_delta", "thinking": part} for part in pieces(block.text)]
        deltas.append({"type": "signature_delta", "signature": signature})
        return {"type": "thinking", "thinking": "", "signature": ""}, deltas
    assert isinstance(block, Text)
    deltas = [{"type": "text_delta", "text": part} for part in pieces(block.text)]
    return {"type": "text", "text": ""}, deltas


def _whole_block(block: Block, signature: str) -> Json:
    start, _ = _block(block, signature)
    if isinstance(block, Call):
        return start | {"input": jsontext.as_object(block.arguments) or {}}
    if isinstance(block, Reasoning):
        return start | {"thinking": block.text, "signature": signature}
    assert isinstance(block, Text)
    return start | {"text": block.text}


def _stop_reason(choice: Choice) -> str:
    reply = choice.reply
    return "max_tokens" if reply.cut_off else "tool_use" if reply.calls else "end_turn"


def _usage(used: ScriptedUsage) -> Json:
    return {
        "input_tokens": used.input,
        "output_tokens": used.output,
        "cache_read_input_tokens": used.cache_read,
        "cache_creation_input_tokens": used.cache_write,
    }

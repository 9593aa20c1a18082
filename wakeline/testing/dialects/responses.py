"""OpenAI Responses, which Codex speaks too. The client must send the whole history each time."""

from collections.abc import Iterator
from itertools import pairwise

from wakeline.events.messages import Block, Call, Reasoning, Text, new_id
from wakeline.runtime.models.script import Choice, Said
from wakeline.testing.dialects import signatures
from wakeline.testing.dialects.base import (
    Json,
    Pairing,
    Rejected,
    check_alternation,
    pieces,
    sse,
    text_of,
)
from wakeline.testing.dialects.chat import Chat

_Step = tuple[str, Json]
_CALLING = ("assistant", "tool")


class Responses(Chat):
    PATH = "/responses"
    OVERFLOW = "Your input exceeds the context window of this model."

    def history(self, body: Json) -> list[Said]:
        if body.get("previous_response_id") or body.get("conversation"):
            raise Rejected("the mock keeps no conversations; send the whole history in `input`")
        given = body["input"]
        items = [{"role": "user", "content": given}] if isinstance(given, str) else given
        pairing, said = Pairing(), [Said("system", body.get("instructions") or "")]
        for item in items:
            kind = item.get("type", "message")
            if kind.endswith("_call_output"):
                pairing.result(item["call_id"])
                said.append(Said("tool", text_of(item["output"])))
            elif kind == "message" and item["role"] != "assistant":
                pairing.settled()
                said.append(Said(item["role"], text_of(item["content"])))
            else:
                if kind.endswith("_call") and "call_id" in item:
                    pairing.call(item["call_id"])
                if said[-1].role != "assistant":  # the items of one reply
                    said.append(Said("assistant", ""))
                if kind == "message":
                    said[-1] = Said("assistant", said[-1].text + text_of(item["content"]))
        pairing.settled()
        if self.checks.alternate_roles:
            roles = [message.role for message in said] + [""]
            check_alternation(["call" if pair == _CALLING else pair[0] for pair in pairwise(roles)])
        if self.checks.signatures:
            _check_reasoning(items)
        return said

    def whole(self, body: Json, choice: Choice) -> Json:
        used, cut_off = choice.reply.usage, choice.reply.cut_off
        items = [_item(index, block) for index, block in enumerate(choice.content)]
        prompt = used.input + used.cache_read + used.cache_write
        return {
            "id": "resp_mock",
            "object": "response",
            "created_at": 1,
            "model": body["model"],
            "status": "incomplete" if cut_off else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if cut_off else None,
            "output": [_in_namespace(item, body.get("tools") or []) for item in items],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": prompt,
                "input_tokens_details": {
                    "cached_tokens": used.cache_read,
                    "cache_write_tokens": used.cache_write,
                },
                "output_tokens": used.output,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": prompt + used.output,
            },
        }

    def stream(self, body: Json, choice: Choice) -> Iterator[bytes]:
        for number, (name, fields) in enumerate(_steps(self.whole(body, choice))):
            kind = f"response.{name}"
            yield sse({"type": kind, "sequence_number": number, **fields}, kind)


def _check_reasoning(items: list[Json]) -> None:
    for item, following in pairwise([*items, {}]):
        if item.get("type") != "reasoning":
            continue
        if not item.get("encrypted_content"):
            raise Rejected(f"Item with id '{item.get('id')}' not found. Items are not persisted.")
        if item["encrypted_content"] != signatures.unbound(item["id"]):
            raise Rejected(f"The encrypted content for item {item['id']} could not be verified.")
        continues = following.get("type") in ("reasoning", "function_call")
        if not continues and following.get("role") != "assistant":
            raise Rejected(
                f"Item '{item['id']}' of type 'reasoning' was provided without its required "
                "following item."
            )


def _item(index: int, block: Block) -> Json:
    if isinstance(block, Call):
        call = {"call_id": block.id, "name": block.name, "arguments": block.arguments}
        return {"type": "function_call", "id": f"fc_{block.id}", "status": "completed", **call}
    if isinstance(block, Reasoning):
        summary = [{"type": "summary_text", "text": block.text}]
        item_id = f"rs_{new_id()[:8]}"
        encrypted = {"encrypted_content": signatures.unbound(item_id)}
        return {"type": "reasoning", "id": item_id, "summary": summary, **encrypted}
    assert isinstance(block, Text)
    content = [{"type": "output_text", "text": block.text, "annotations": []}]
    message = {"role": "assistant", "content": content}
    return {"type": "message", "id": f"msg_{index}", "status": "completed", **message}


def _in_namespace(item: Json, tools: list[Json]) -> Json:
    """A script calls a tool of a namespace, as Codex has for an MCP server, `NAMESPACE__TOOL`."""
    for tool in tools:
        prefix = f"{tool.get('name')}__"
        if tool.get("type") == "namespace" and item.get("name", "").startswith(prefix):
            return item | {"namespace": tool["name"], "name": item["name"].removeprefix(prefix)}
    return item


def _steps(response: Json) -> Iterator[_Step]:
    yield "created", {"response": response | {"status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(response["output"]):
        filled = ("arguments", "summary", "content", "encrypted_content")
        blank = {key: type(item[key])() for key in filled if key in item}
        yield "output_item.added", {"output_index": index, "item": item | blank}
        for name, fields in _filling(item):
            yield name, {"output_index": index, "item_id": item["id"], **fields}
        yield "output_item.done", {"output_index": index, "item": item}
    yield response["status"], {"response": response}


def _filling(item: Json) -> Iterator[_Step]:
    if item["type"] == "function_call":
        for piece in pieces(item["arguments"]):
            yield "function_call_arguments.delta", {"delta": piece}
        yield "function_call_arguments.done", {"arguments": item["arguments"], "name": item["name"]}
        return
    place: Json
    if item["type"] == "reasoning":
        part, place = item["summary"][0], {"summary_index": 0}
        holder, text = "reasoning_summary_part", "reasoning_summary_text"
    else:
        part, place = item["content"][0], {"content_index": 0, "logprobs": []}
        holder, text = "content_part", "output_text"
    yield f"{holder}.added", place | {"part": part | {"text": ""}}
    yield from ((f"{text}.delta", place | {"delta": piece}) for piece in pieces(part["text"]))
    yield f"{text}.done", place | {"text": part["text"]}
    yield f"{holder}.done", place | {"part": part}

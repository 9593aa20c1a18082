"""Signs thinking blocks as Claude does: each is bound to all that came before it.

A signature covers the system prompt, the tools, the earlier messages and the thinking block before
its own. The oldest blocks may be left out, but none from between two others.
"""

import json
from hashlib import sha256
from typing import Any

from wakeline.testing.dialects.base import Json, Rejected

_BOUND = (
    "messages.{}: Invalid `signature` in `thinking` block. The block is bound to a different "
    "conversation."
)


def unbound(thinking: str) -> str:
    """Return a signature of the text alone."""
    return _digest(thinking)


def covers(signature: str, block: Json) -> bool:
    """Return whether either kind of signature was made for this block's text."""
    return signature.startswith(_digest(block.get("thinking", "")))


def bound(body: Json, thinking: str) -> str:
    """Return the signature for a block in the reply to this request."""
    earlier = [block for message in body["messages"] for block in _thoughts(message)]
    before = _digest(earlier[-1].get("signature")) if earlier else ""
    return ".".join([_digest(thinking), _prefixes(body)[-1], before])


def check(body: Json) -> None:
    before = None
    for index, (message, prefix) in enumerate(zip(body["messages"], _prefixes(body), strict=False)):
        for block in _thoughts(message):
            expected = [_digest(block["thinking"]), prefix, *filter(None, [before])]
            if block.get("signature", "").split(".")[: len(expected)] != expected:
                raise Rejected(_BOUND.format(index))
            before = _digest(block["signature"])


def _prefixes(body: Json) -> list[str]:
    """Return a digest of what precedes each message, and finally one of the whole request."""
    digests = [_digest([_content(body.get("system")), _content(body.get("tools"))])]
    for message in body["messages"]:
        digests.append(_digest([digests[-1], message["role"], _content(message["content"])]))
    return digests


def _content(blocks: str | list[Json] | None) -> list[Json]:
    """Normalise content for a digest. Cache marks and thinking are not part of a prefix."""
    listed = [{"type": "text", "text": blocks}] if isinstance(blocks, str) else blocks or []
    return [block | {"cache_control": None} for block in listed if block.get("type") != "thinking"]


def _thoughts(message: Json) -> list[Json]:
    blocks = message["content"] if isinstance(message["content"], list) else []
    return [block for block in blocks if block["type"] == "thinking"]


def _digest(value: Any) -> str:
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]

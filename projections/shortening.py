"""Estimates the size of a message in tokens, and makes a shorter copy of one that is too large."""

from typing import Any

from msgspec.structs import replace

from wakeline.events import attachments, jsontext
from wakeline.events.messages import Block, Call, Image, Message, Reasoning, Text, WithheldImage

BYTES_PER_TOKEN = 4  # bytes predict tokens across languages far better than characters do
_MESSAGE_BYTES = 16  # for the role and the markers around a message
_CALL_BYTES = 80  # for the name and the markers of a call, and its id here and in the result
# This is Anthropic's rate. Others charge less, and providers shrink what would cost over the most.
_PIXELS_PER_TOKEN, _FEWEST_IMAGE_TOKENS, _MOST_IMAGE_TOKENS = 750, 100, 4800
_GAP = "\n[... {} bytes left out here, to fit the context window ...]\n"


def bytes_in(block: Block) -> int:
    """An image counts as a text of as many tokens."""
    if type(block) is Image:
        return _tokens_in_image(block) * BYTES_PER_TOKEN
    text = block.arguments if type(block) is Call else getattr(block, "text", "")
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def tokens_in(message: Message) -> int:
    framing = _MESSAGE_BYTES + _CALL_BYTES * len(message.calls)
    return (framing + sum(map(bytes_in, message.content))) // BYTES_PER_TOKEN


def image_tokens_in(message: Message) -> int:
    return sum(map(bytes_in, message.images)) // BYTES_PER_TOKEN


def _tokens_in_image(image: Image) -> int:
    size = attachments.of(image)
    tokens = size.width * size.height // _PIXELS_PER_TOKEN
    return min(max(tokens, _FEWEST_IMAGE_TOKENS), _MOST_IMAGE_TOKENS)


def shortened(message: Message, max_bytes: int) -> Message:
    """A copy in which no block has much more than `max_bytes`."""
    oversized = [block for block in message.content if bytes_in(block) > max_bytes]
    source = message.source
    if any(isinstance(block, Reasoning) for block in oversized):
        source = replace(source, replay_state=None)  # its signature covers the whole text
    content = (_shortened_block(block, max_bytes) for block in message.content)
    return replace(message, content=tuple(content), source=source)


def shortened_text(text: str, max_bytes: int) -> str:
    """The start and the end of a text, with a note of how much is missing between them."""
    data = text.encode(errors="replace")
    if len(data) <= max_bytes:
        return text
    half = max(max_bytes - len(_GAP) - 10, 2) // 2
    head, tail = data[:half].decode(errors="ignore"), data[-half:].decode(errors="ignore")
    return head + _GAP.format(len(data) - 2 * half) + tail


def _shortened_block(block: Block, max_bytes: int) -> Block:
    if bytes_in(block) <= max_bytes:
        return block
    if isinstance(block, Image):
        return WithheldImage(block.attachment, "window")
    if isinstance(block, Call):
        return replace(block, arguments=_shortened_arguments(block.arguments, max_bytes))
    assert isinstance(block, Text | Reasoning)
    return replace(block, text=shortened_text(block.text, max_bytes))


def _shortened_arguments(text: str, max_bytes: int) -> str:
    """Servers refuse a call whose arguments are not an object, so only its values are cut."""
    arguments: dict[str, Any] = jsontext.as_object(text) or {}
    values = {name: jsontext.as_text(value) for name, value in arguments.items()}
    share = max_bytes // 2 // max(len(values), 1)
    for name, value in values.items():
        if len(value) > max(share, len(_GAP)):
            arguments[name] = shortened_text(value, share)
    encoded = jsontext.encode(arguments)
    if not arguments or len(encoded) > 2 * max_bytes:
        encoded = jsontext.encode({"arguments": shortened_text(text, max_bytes)})
    return encoded.decode()

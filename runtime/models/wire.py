"""What the HTTP APIs have in common: an adapter encodes a request and assembles a stream."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

from msgspec import Struct, field
from msgspec.structs import replace

from wakeline.events import attachments, jsontext
from wakeline.events.messages import (
    Block,
    Call,
    File,
    Image,
    Message,
    Source,
    Text,
    Usage,
    WithheldImage,
    new_id,
)
from wakeline.runtime.models.base import DeltaKind, OnDelta, Reply, Request
from wakeline.runtime.models.errors import ModelError

Json = dict[str, Any]

MAX_REPLY = 16 * 1024 * 1024  # characters of text, reasoning, arguments and signatures
BLOCK_SIZE = 256  # what an empty block counts as, so that endless empty blocks reach that limit

# Some chat templates demand that user and assistant take turns. These texts make them do so.
SEPARATOR = "\n\n[Next message]\n\n"  # between user messages that are sent as one
AFTER_RESULTS = "(Results received.)"  # a reply between a tool's result and a user message
_BETWEEN_REPLIES = "(Go on.)"
RESULT_IMAGES = "(The images of those results.)"  # in chat completions, where a result is only text

_NO_IMAGE = "[image attachment, not available: {label}. {reason}]"
_REASONS = {
    "vision": "This model does not accept images, so do not guess what it shows.",
    "quota": "A request has room for only the newest images. Read it again if you need it.",
    "window": "It does not fit the context window. Read fewer or smaller images at a time.",
    None: "Its stored copy is missing.",
}


class Assembler(ABC):
    """Builds one reply from the events of its stream."""

    def __init__(self, on_delta: OnDelta) -> None:
        self._on_delta = on_delta
        self.size = 0  # of the output so far; a keep-alive adds nothing to it
        self.usage: Usage | None = None
        self.finished = False  # the server said that the reply is over
        self.closed = False  # and that nothing more will come
        self.cut_off = False
        self.failure: ModelError | None = None  # raised at the end, since the usage may follow
        self.calls: list[PartialCall] = []

    @abstractmethod
    def feed(self, event: Json) -> None: ...

    @abstractmethod
    def content(self) -> tuple[tuple[Block, ...], Any]:
        """The blocks so far, and their replay state."""

    def feed_done(self) -> None:
        """The stream sent `[DONE]`."""
        self.finished = self.closed = True

    def take(self, parts: list[str], value: Any, kind: DeltaKind = "progress") -> None:
        """Add a piece of output to a block, and pass it on to whoever is watching."""
        if text := string(value):
            self.grow(len(text))
            parts.append(text)
            if kind != "progress":
                self._on_delta(kind, text)

    def grow(self, size: int) -> None:
        self.size += size
        if self.size > MAX_REPLY:
            message = f"the reply is over the limit of {MAX_REPLY >> 20} MiB; see `max_tokens`"
            raise ModelError("REPLY_TOO_LARGE", message)
        self._on_delta("progress", "")

    def end_unknown(self, reason: str) -> None:
        """The reply ended for a reason that is not known to be a good one."""
        self.finished = True
        if not self.inside_call:
            self.failure = ModelError("SERVER", f"the reply ended early, with the reason {reason}")

    @property
    def inside_call(self) -> bool:
        return bool(self.calls) and jsontext.is_cut_short(self.calls[-1].text)

    def reply(self) -> Reply:
        if self.failure:
            raise self.failure
        # A stream that ends inside a call is kept as it is, so that the model can be told.
        if not self.finished and not self.inside_call:
            raise ModelError("TRANSPORT", "the stream ended before the reply did")
        self._complete_calls()
        content, replay_state = self.content()
        if not self.cut_off and not any(isinstance(block, Text | Call) for block in content):
            raise ModelError("EMPTY_RESPONSE", "the model gave an empty reply")
        return Reply(content, self.usage, self.cut_off, replay_state)

    def _complete_calls(self) -> None:
        seen: set[str] = set()
        for call in self.calls:
            if not call.id or call.id in seen:
                call.id = "call_" + new_id().replace("-", "")[:24]
            seen.add(call.id)
            ended = call is not self.calls[-1] or (self.finished and not self.cut_off)
            if ended and not call.text.strip():
                call.parts = ["{}"]  # some servers send nothing for a call without arguments


class PartialCall(Struct):
    id: str = ""
    name: str = ""
    parts: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.parts)

    def block(self) -> Call:
        return Call(self.id, self.name or "unnamed", self.text)


class CallIds:
    """Ids that are plain and unique in the whole history. Other servers reuse `call_0`."""

    def __init__(self) -> None:
        self._used: set[str] = set()
        self.latest: dict[str | None, str] = {}

    def assign(self, logged: str) -> str:
        sent = plain_name(logged)[:56]  # OpenAI takes 64 characters
        while sent in self._used:
            sent += f"_{len(self._used)}"
        self._used.add(sent)
        self.latest[logged] = sent
        return sent


class Adapter(ABC):
    """Speaks one API for one session.

    A history only grows between compactions, so each message is encoded once and a request is
    mostly a join of bytes. The history comes last in the body, which makes one request a prefix
    of the next.
    """

    PATH: ClassVar[str]
    HISTORY: ClassVar[bytes] = b"messages"  # its key in the body

    def __init__(self) -> None:
        self.rewrite: Callable[[Request], Request] | None = None  # applied before encoding
        self.ids = CallIds()
        self._basis: tuple[object, ...] = ()
        self._head = b""
        self._sent: list[Message] = []
        self._parts: list[bytes] = []
        self._last: tuple[Message, int] | None = None  # with the index of its first part

    def headers(self, key: str | None) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    @abstractmethod
    def assembler(self, on_delta: OnDelta) -> Assembler: ...

    @abstractmethod
    def settings(self, request: Request) -> Json:
        """All of the body but the history."""

    @abstractmethod
    def extend(self, parts: list[bytes], message: Message, request: Request) -> None:
        """Add a message to the encoded ones."""

    def opening(self, request: Request) -> list[bytes]:
        """Encoded messages that come before the history."""
        return []

    def body(self, request: Request) -> bytes:
        request = self.rewrite(request) if self.rewrite else request
        messages, wire = list(request.messages), request.wire
        basis = (request.route, request.system, request.tools, wire, request.context_window)
        if (*basis, request.stale) != self._basis or messages[: len(self._sent)] != self._sent:
            self._basis, self._sent, self._last = (*basis, request.stale), [], None
            self.ids, self._parts = CallIds(), self.opening(request)
            settings = _merged(self.settings(request), wire.extra_body or {})
            self._head = b'%s,"%s":[' % (jsontext.encode(settings)[:-1], self.HISTORY)
        add = self._extend_in_turn if wire.alternate_roles else self.extend
        for message in messages[len(self._sent) :]:
            add(self._parts, _with_image_data(message, request), request)
        self._sent = messages
        return b"".join((self._head, b",".join(self._parts), b"]}"))

    def _extend_in_turn(self, parts: list[bytes], message: Message, request: Request) -> None:
        """Add a message so that user and assistant alternate, and no text is lost.

        A user's words never go into a tool's result, where the model would take them for data.
        """
        if message.role != "tool" and not (
            message.calls or images(message) or visible_text(message).strip()
        ):
            return
        last, start = self._last or (None, 0)
        roles = (last and _speaker(last), _speaker(message))
        if last and roles == ("user", "user"):
            del parts[start:]
            text = visible_text(last) + SEPARATOR + visible_text(message)
            message = _said("user", text, *images(last), *images(message))
        elif roles == ("tool", "user"):
            self.extend(parts, _said("assistant", AFTER_RESULTS), request)
        elif roles == ("assistant", "assistant"):
            self.extend(parts, _said("user", _BETWEEN_REPLIES), request)
        self._last = (message, len(parts))
        self.extend(parts, message, request)


def _speaker(message: Message) -> str:
    return message.role if message.role in ("assistant", "tool") else "user"


def _said(role: Any, text: str, *more: Block) -> Message:
    return Message("", role, (Text(text), *more), Source("wire"))


class LoadedImage(Image, frozen=True):
    """An image with its bytes, for one request. It is never logged."""

    url: str = ""  # It holds the bytes.


def _with_image_data(message: Message, request: Request) -> Message:
    """Give each image its bytes, or put a note in its place."""

    def sent(block: Block) -> Iterator[Block]:
        if not isinstance(block, Image):
            yield block
            return
        attachment = attachments.of(block)
        why = block.withheld if isinstance(block, WithheldImage) else None
        if why or not (data := attachments.load(request.store, attachment)):
            yield Text(_NO_IMAGE.format(label=attachment.label, reason=_REASONS[why]))
            return
        if message.role != "tool":  # A prompt may refer to its images by name.
            yield Text(f"[{attachment.label}]")
        yield LoadedImage(None, attachments.data_url(data))

    if not (request.wire.images and message.images) or message.role == "assistant":
        return message
    return replace(message, content=tuple(part for b in message.content for part in sent(b)))


def images(message: Message) -> list[LoadedImage]:
    return [block for block in message.content if isinstance(block, LoadedImage)]


def _merged(body: Json, extra: Json) -> Json:
    """Objects merge key by key, and a null removes a key."""
    merged = body.copy()
    for key, value in extra.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, dict) and isinstance(body.get(key), dict):
            merged[key] = _merged(body[key], value)
        else:
            merged[key] = value
    return merged


def visible_text(message: Message) -> str:
    """A message's text, with a note for each attachment that is not sent."""
    notes = [
        f"[{'file' if type(block) is File else 'image'} attachment, not available]"
        for block in message.content
        if type(block) in (Image, WithheldImage, File)
    ]
    return "\n".join(filter(None, [message.text, *notes]))


def without_images(message: Message) -> Message:
    return replace(message, content=tuple(b for b in message.content if not isinstance(b, Image)))


def own_state(message: Message, request: Request, api: str) -> Json:
    """A reply's replay state. It is empty unless the reply came from this provider and API."""
    state = message.source.replay_state
    is_own = message.source.provider == request.route.provider and isinstance(state, dict)
    return state if is_own and state.get("api") == api else {}


def is_stale(message: Message, request: Request) -> bool:
    """Whether Claude would refuse this reply's thinking, because its prefix has changed."""
    return request.wire.drop_stale_thinking and message.id in request.stale


def object_arguments(call: Call) -> str:
    """Servers refuse a history with arguments that are not a JSON object."""
    return "{}" if jsontext.as_object(call.arguments) is None else call.arguments


def plain_name(text: str) -> str:
    """Some providers allow ids and names, such as `functions.read:0`, that others refuse."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", text)


def joined(parts: Sequence[str]) -> str:
    return jsontext.well_formed("".join(parts))


def string(value: Any) -> str:
    """A field that must be text, if it is there."""
    if not isinstance(value := value or "", str):
        raise TypeError("not text")
    return value


def count(value: Any) -> int:
    """A number of tokens. An absurd one would spoil every sum and budget that it went into."""
    if not 0 <= (number := int(value or 0)) <= 2**53:
        raise ValueError("not a count")
    return number

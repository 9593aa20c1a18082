"""A model takes a request and streams a reply."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from msgspec import Struct

from wakeline.events.messages import Block, Image, Message, Usage
from wakeline.events.store import Store
from wakeline.events.vocabulary import Route, ToolSchema, WireOptions

# `progress` has no text. It stands for output that is not shown, such as a call's arguments.
DeltaKind = Literal["text", "reasoning", "progress"]
OnDelta = Callable[[DeltaKind, str], None]

_DEFAULT_WIRE = WireOptions()


class Request(Struct, frozen=True):
    route: Route
    system: str
    tools: Sequence[ToolSchema]
    messages: Sequence[Message]
    wire: WireOptions = _DEFAULT_WIRE
    context_window: int | None = None  # tokens, if it is known
    stale: frozenset[str] = frozenset()  # ids of replies whose prefix has changed since
    store: Store | None = None  # it holds the images that the messages refer to

    def max_tokens(self, default: int | None = None) -> int | None:
        """The limit for the reply, lowered to what the model and its window allow."""
        window = self.context_window
        chosen, share = (self.route.max_tokens, 2) if self.route.max_tokens else (default, 4)
        limits = (chosen, self.wire.max_tokens_limit, window and window // share)
        return chosen and min(filter(None, limits))

    @property
    def image_count(self) -> int:
        """Without those that are withheld."""
        return sum(type(block) is Image for message in self.messages for block in message.content)

    @property
    def reasoning_effort(self) -> str | None:
        return self.route.reasoning_effort if self.wire.reasoning_effort else None


class Reply(Struct, frozen=True):
    content: tuple[Block, ...]
    usage: Usage | None = None
    cut_off: bool = False  # by a token limit
    replay_state: Any = None  # JSON that the provider wants back with this message


class Window(NamedTuple):
    """A model's context window."""

    tokens: int
    source: str  # who says so: `config`, `catalog`, the kind of server, or `assumed`


class Model(Protocol):
    async def stream(self, request: Request, on_delta: OnDelta) -> Reply:
        """Make one attempt. Every failure is a `ModelError`."""

    async def served_window(self, route: Route) -> Window | None:
        """Ask the server which context window it gives this model. None if it does not say."""
        return None

    async def aclose(self) -> None:
        return None

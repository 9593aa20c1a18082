"""Wakeline's events about model requests: how they are encoded, and what they leave out."""

from typing import Any

from wakeline.events.messages import Record, Usage
from wakeline.events.vocabulary.conversation import Route
from wakeline.events.vocabulary.envelope import OWN_PREFIX, OwnPayload


class WireOptions(Record, frozen=True, kw_only=True):
    """What one model on one server needs from a request body.

    The defaults give the bodies that 0.1.0 sent, so its requests can still be rebuilt.
    """

    alternate_roles: bool = False  # no two neighbouring messages have the same role
    drop_stale_thinking: bool = False  # leave out thinking that is bound to an earlier prefix
    reasoning_summary: bool = False  # ask for a readable summary of the reasoning
    reasoning_effort: bool = True  # send the configured effort
    adaptive_thinking: bool = True
    encrypted_reasoning: bool = True
    reasoning_content: bool = False  # every reply must have this field, even if it is empty
    thought_signatures: bool = False  # every reply with calls must have one
    images: bool = False  # send the images that messages refer to
    max_images: int | None = None  # in one request; 0 for a model without vision
    max_image_bytes: int | None = None  # of all the images in one request
    max_tokens_field: str | None = None
    max_tokens_limit: int | None = None  # the most that the model accepts
    extra_body: dict[str, Any] | None = None


class RequestAdapted(OwnPayload, frozen=True):
    """The provider rejected a request's format. Later requests to this model use other options."""

    TYPE = OWN_PREFIX + "request-adapted"
    reason: str  # in the server's words
    options: WireOptions
    drop_reasoning: bool = False  # the reasoning so far is never sent again


class Shortened(OwnPayload, frozen=True):
    """The model sees at most `maxBytes` of each text and tool call in these messages.

    An image that counts as more bytes is omitted. The limit applies until a `request/context` event
    gives a different context window.
    """

    TYPE = OWN_PREFIX + "shortened"
    message_ids: tuple[str, ...]
    max_bytes: int


class ProviderSilent(OwnPayload, frozen=True):
    """A model request has produced no output for `seconds`. This is logged once per attempt."""

    TYPE = OWN_PREFIX + "provider-silent"
    model: str  # PROVIDER/MODEL
    seconds: float


class SummaryRequested(OwnPayload, frozen=True):
    """A model is asked to summarize the messages in `seqs`. This is logged for each attempt."""

    TYPE = OWN_PREFIX + "summary-requested"
    route: Route
    api: str | None
    wire: WireOptions
    context_window: int
    seqs: tuple[int, ...]
    max_words: int


class SummaryFailed(OwnPayload, frozen=True):
    """An attempt produced no usable summary.

    A successful attempt's usage is in `compaction/summary` instead.
    """

    TYPE = OWN_PREFIX + "summary-failed"
    model: str  # PROVIDER/MODEL
    reason: str
    usage: Usage | None
    retry_in_ms: int | None = None

"""What every log has: a header, and events that each carry a payload."""

from typing import Any, ClassVar, Literal

from msgspec import Struct

from wakeline.events import jsontext
from wakeline.events.messages import Record

FORMAT_VERSION = 4
OWN_PREFIX = "plugin:wakeline/"
CHUNK = "assistant/chunk"  # a piece of a stream, as only lifted logs have; it is opaque
CONTEXT = "plugin:foreign/context"  # what another agent told its own model; opaque, and no news
REWIND = "rewind"  # the source of a message that replaces what another agent's user took back


class Header(Record, frozen=True, tag="session", forbid_unknown_fields=True):
    """The first line of a log."""

    version: int
    id: str
    created_at: int
    is_seeded: bool
    delegation_depth: int
    cwd: str | None = None
    parent_session: str | None = None
    origin: Literal["subagent"] | None = None
    agent_preset: str | None = None


PAYLOADS: dict[str, type["Payload"]] = {}


class Payload(Record, frozen=True):
    """The `data` of an event. A subclass that names its `TYPE` is part of the vocabulary."""

    TYPE: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if "TYPE" in vars(cls):
            PAYLOADS[cls.TYPE] = cls


class OwnPayload(Payload, frozen=True, kw_only=True, omit_defaults=False):
    """An event that dsh keeps and ignores. A reader leaves a later `version` opaque."""

    VERSION: ClassVar[int] = 1
    version: int = 1


class Opaque(Payload, frozen=True):
    """Stands in for a payload that has no struct here, or does not fit the one it has."""

    value: Any


class Replace(Record, frozen=True, tag="replace", tag_field="op"):
    """Takes the place of a span of the surface, given by the seqs at its two ends."""

    start_seq: int
    end_seq: int


SurfaceOp = Literal["append"] | Replace
SeqRanges = tuple[int | tuple[int, int], ...]


class Event(Struct, frozen=True, gc=False):
    """One line of a log."""

    type: str
    seq: int
    time: int  # epoch milliseconds; it may go backwards
    data: Payload
    surface_op: SurfaceOp | None
    source_seqs: SeqRanges | None
    ignorable: bool
    line: bytes  # the event as v4 JSON, without its newline
    offset: int  # where its frame starts in the file
    flaw: str | None = None  # what is wrong with the line itself

    def as_dict(self) -> dict[str, Any]:
        """The event as JSON, with the keys that its payload's struct leaves out."""
        row: dict[str, Any] = jsontext.decode(self.line)
        return row

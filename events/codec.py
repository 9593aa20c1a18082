"""Encodes an event as one line of JSON, and decodes it again."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, Raw, UnsetType

from wakeline.events import jsontext
from wakeline.events.messages import Record
from wakeline.events.vocabulary import (
    PAYLOADS,
    SURFACE_PAYLOADS,
    Event,
    Opaque,
    OwnPayload,
    Payload,
    SeqRanges,
    SurfaceOp,
)

_Count = Annotated[int, Meta(ge=0, le=2**53)]  # This is JavaScript's largest exact integer.


class _Envelope(Record, frozen=True, forbid_unknown_fields=True, gc=False):
    type: str
    seq: _Count
    time: _Count
    data: Raw
    surface_op: SurfaceOp | None = None
    source_event_seqs: SeqRanges | None = None
    ignorable: Literal[True] | UnsetType = UNSET


_decode_envelope = msgspec.json.Decoder(_Envelope).decode
_has_surrogate = re.compile(rb"\\u[dD]").search
_BEFORE_SEQ = len('{"type":""')
_encode_envelope = msgspec.json.Encoder().encode


def encode_event(
    data: Payload,
    seq: int,
    time: int,
    surface_op: SurfaceOp | None = None,
    source_seqs: SeqRanges | None = None,
) -> bytes:
    if surface_op is None and isinstance(data, SURFACE_PAYLOADS):
        surface_op = "append"
    ignorable: Literal[True] | UnsetType = True if isinstance(data, OwnPayload) else UNSET
    payload = Raw(jsontext.encode(data))
    return jsontext.encode(
        _Envelope(data.TYPE, seq, time, payload, surface_op, source_seqs, ignorable)
    )


def renumbered(event: Event, seq: int, source_seqs: SeqRanges | None) -> Event:
    """Return an event with other seqs. Its payload is neither parsed nor encoded again.

    Raises ValueError if the line does not start as ours and dsh's do, or may not be strict JSON.
    """
    before, key, rest = event.line.partition(b',"seq":%d,' % event.seq)
    # If only the type stands before the key, the key is not one of the payload's.
    if not key or len(before) != len(event.type) + _BEFORE_SEQ or _has_surrogate(rest):
        raise ValueError("the line must be parsed")
    if source_seqs == event.source_seqs:
        line = b'%b,"seq":%d,%b' % (before, seq, rest)
    else:
        data, ignorable = _decode_envelope(event.line).data, event.ignorable or UNSET
        line = _encode_envelope(
            _Envelope(event.type, seq, event.time, data, event.surface_op, source_seqs, ignorable)
        )
    return Event(
        event.type,
        seq,
        event.time,
        event.data,
        event.surface_op,
        source_seqs,
        event.ignorable,
        line,
        0,
        event.flaw,
    )


def decode_event(line: bytes, offset: int = 0) -> Event:
    """Decode one line. An event that is recognisable but malformed is returned with a `flaw`.

    Raises ValueError if the line is no event at all.
    """
    try:
        return _decode(line, line, offset)
    except (ValueError, RecursionError):
        return _decode_leniently(line, offset)


def _decode(text: bytes, line: bytes, offset: int) -> Event:
    envelope = _decode_envelope(text)
    return Event(
        envelope.type,
        envelope.seq,
        envelope.time,
        _payload_decoder(envelope.type)(envelope.data),
        envelope.surface_op,
        envelope.source_event_seqs,
        envelope.ignorable is True,
        line,
        offset,
    )


@lru_cache(maxsize=256)
def _payload_decoder(type_: str) -> Callable[[Raw | bytes], Payload]:
    payload_type = PAYLOADS.get(type_)
    if payload_type is None:
        return _opaque
    decode: Callable[[Raw | bytes], Payload] = msgspec.json.Decoder(payload_type).decode
    if not issubclass(payload_type, OwnPayload):
        return decode

    def decode_unless_newer(data: Raw | bytes) -> Payload:
        is_newer = msgspec.json.decode(data, type=OwnPayload).version > payload_type.VERSION
        return _opaque(data) if is_newer else decode(data)

    return decode_unless_newer


def _opaque(data: Raw | bytes) -> Payload:
    return Opaque(msgspec.json.decode(data))


def _decode_leniently(line: bytes, offset: int) -> Event:
    try:
        text = jsontext.encode(jsontext.decode(line))
        try:
            return _decode(text, line, offset)  # Lone surrogates were the only problem.
        except msgspec.ValidationError as error:
            return _flawed(jsontext.decode(text), line, offset, str(error))
    except RecursionError:
        raise ValueError("nested too deeply") from None


def _flawed(row: Any, line: bytes, offset: int, flaw: str) -> Event:
    if not isinstance(row, dict) or type(row.get("type")) is not str:
        raise ValueError("not an object with a type")
    if _fit(row.get("seq"), _Count) is None:
        raise ValueError("it has no seq")
    try:
        data = _payload_decoder(row["type"])(jsontext.encode(row.get("data")))
    except msgspec.ValidationError:
        data = Opaque(row.get("data"))
    return Event(
        row["type"],
        row["seq"],
        _fit(row.get("time"), _Count) or 0,
        data,
        _fit(row.get("surfaceOp"), SurfaceOp),
        _fit(row.get("sourceEventSeqs"), SeqRanges),
        row.get("ignorable") is True,
        line,
        offset,
        flaw,
    )


def _fit(value: Any, shape: Any) -> Any:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError:
        return None

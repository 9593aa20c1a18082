"""Finds the paid requests in a Claude Code transcript. This is the only copy of the counting rules.

It reads a few fields of each row, so that the index of usage need not decode the conversation.
The converter passes its rows through the same class.
"""

from typing import Any

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from wakeline.events import vocabulary as v
from wakeline.events.formats import counts
from wakeline.events.formats.converter import milliseconds
from wakeline.events.messages import Usage, is_fuller

PROVIDER = "anthropic"
UNKNOWN_MODEL = "unknown"
SYNTHETIC = "<synthetic>"  # the model of a reply that Claude Code wrote itself
CONVERSATION = ("user", "assistant", "attachment", "system")
_SIDE_REQUESTS = ("advisor_message", "compaction")
_UNIQUE_ID_LENGTH = 16  # Some proxies number their replies from 1 in every session.

# With these, a field of the wrong type costs only that field and not its row.
_Other = str | float | bool | list[Any] | None


class _Message(Struct, gc=False):
    id: Any = None
    role: Any = None
    model: Any = None
    usage: Any = None


class _Entry(Struct, rename="camel", gc=False):
    """The fields that a row shares with a subagent's row inside a progress row."""

    type: Any = None
    uuid: Any = None
    parent_uuid: Any = None
    timestamp: Any = None
    request_id: Any = None
    is_api_error_message: Any = None
    cost: Any = field(default=None, name="costUSD")
    message: _Message | _Other = None

    @property
    def kind(self) -> Any:
        return self.type or (self.message.role if isinstance(self.message, _Message) else None)


class _Progress(Struct, gc=False):
    message: _Entry | _Other = None


class NarrowRow(_Entry, gc=False):
    subtype: Any = None
    is_sidechain: Any = None
    data: _Progress | _Other = None
    total_cost: Any = field(default=None, name="totalCostUSD")
    model_usage: Any = None
    has_unknown_model_cost: Any = None


decode_row = msgspec.json.Decoder(NarrowRow).decode


def narrow(row: dict[str, Any]) -> NarrowRow:
    """Select the fields of a row that is already decoded."""
    return msgspec.convert(row, NarrowRow)


class PaidRequest(Struct, array_like=True, gc=False):
    id: str | None  # the uuid of its first row
    time: int
    model: str  # without the provider
    usage: Usage | None  # None if no row has counts
    inline: bool  # A subagent made it, and may have a transcript of its own too.
    reply_id: str  # Its copies in other transcripts have the same.
    # These are the keys of the requests that the API made for it, and left out of its counts.
    side_requests: tuple[str, ...] = ()


class _LastReply(Struct, array_like=True, gc=False):
    key: str
    has_id: bool
    request_id: Any
    uuid: Any


class RequestCounter(Struct):
    """Feed it every row in order. To continue later in a file that grew, store it with msgspec."""

    session: str
    is_subagent: bool  # The whole file is a subagent's.
    time: int  # of the last row that has one; at first, of the header
    requests: dict[str, PaidRequest] = {}  # by the id of the reply, in order
    stated: list[tuple[int, v.StatedCost]] = []  # the stated totals, each with its time
    is_fork: bool | None = None  # None before the conversation begins
    stamps: list[Any] = []  # the timestamps that are not yet parsed into `time`
    last: _LastReply | None = None

    def add(self, row: NarrowRow, bad: counts.Bad = None) -> PaidRequest | None:
        """Return the request that a row belongs to. A later row may update it in place."""
        kind = row.type or row.kind
        if row.timestamp:
            self.stamps.append(row.timestamp)
        if self.is_fork is None and kind in CONVERSATION:
            self.is_fork = row.subtype == "compact_boundary"
        if kind == "assistant":
            return self._reply(row, bool(row.is_sidechain) and not self.is_subagent, bad)
        if kind == "progress" and isinstance(row.data, _Progress):
            nested = row.data.message
            if isinstance(nested, _Entry) and nested.kind == "assistant":
                return self._reply(nested, True, bad)
        # The total of a fork that begins at a compaction includes all that its source spent.
        elif kind == "cost-state" and not self.is_fork:
            self._state(row, bad)
        return None

    def _reply(self, row: _Entry, inline: bool, bad: counts.Bad) -> PaidRequest | None:
        message = row.message
        if not isinstance(message, _Message):
            return None
        if row.is_api_error_message or message.model == SYNTHETIC:
            return None
        usage = None
        if message.usage is not None and message.usage != {}:
            usage = counts.of_claude(message.usage, row.cost or None, bad)
        if inline and usage is None:
            return None
        key = self._key(row, _text(message.id), usage)
        if (request := self.requests.get(key)) is None:
            time = (milliseconds(row.timestamp) if inline else 0) or self.now()
            reply_id = self._reply_id(row, key, _text(message.id))
            request = PaidRequest(_text(row.uuid), time, UNKNOWN_MODEL, None, inline, reply_id)
            self.requests[key] = request
        if request.model == UNKNOWN_MODEL:
            request.model = _text(message.model) or UNKNOWN_MODEL
        if usage and (request.usage is None or is_fuller(usage, request.usage)):
            request.usage = replace(usage, reply_id=request.reply_id)
            parts = message.usage.get("iterations") if isinstance(message.usage, dict) else None
            if isinstance(parts, list) and len(parts) > 1:
                self._add_side_requests(request, usage, parts, bad)
        return request

    def _add_side_requests(
        self, request: PaidRequest, whole: Usage, parts: list[Any], bad: counts.Bad
    ) -> None:
        for number, part in enumerate(parts):
            if not isinstance(part, dict) or part.get("type") not in _SIDE_REQUESTS:
                continue
            key, model = f"{request.reply_id} {number}", _text(part.get("model")) or request.model
            usage = replace(counts.of_claude(part, None, bad), reply_id=key, region=whole.region)
            if key not in self.requests:
                request.side_requests += (key,)
                self.requests[key] = PaidRequest(key, request.time, model, usage, True, key)
            self.requests[key].usage = usage

    def _key(self, row: _Entry, id_: str | None, usage: Usage | None) -> str:
        last, key = self.last, id_ or _text(row.request_id) or _text(row.uuid)
        if last and not (id_ and last.has_id) and self._continues(last, row, usage):
            key = last.key
            if id_ and id_ not in self.requests:  # Only now is the id known.
                self.requests[key := id_] = self.requests.pop(last.key)
        key = key or f"reply {len(self.requests)}"
        self.last = _LastReply(key, bool(id_), row.request_id, row.uuid)
        return key

    def _continues(self, last: _LastReply, row: _Entry, usage: Usage | None) -> bool:
        """Whether a row is of the last reply, if one of the two has no id."""
        if row.request_id and last.request_id:
            return bool(row.request_id == last.request_id)
        before = self.requests[last.key].usage
        same_prompt = not (usage and before) or usage.prompt_tokens == before.prompt_tokens
        return bool(last.uuid) and row.parent_uuid == last.uuid and same_prompt

    def _reply_id(self, row: _Entry, key: str, id_: str | None) -> str:
        if (id_ and len(id_) >= _UNIQUE_ID_LENGTH) or row.request_id:
            return key
        return f"{_text(row.uuid) or key} {_text(row.timestamp) or self.session}"

    def _state(self, row: NarrowRow, bad: counts.Bad) -> None:
        usd, models = counts.dollars(row.total_cost), row.model_usage
        if usd is None or row.has_unknown_model_cost or not isinstance(models, dict):
            return
        used = [model for model in models.values() if isinstance(model, dict)]
        covered = sum(counts.count(model.get("outputTokens"), bad) for model in used)
        if covered < 2**48:
            self.stated.append((self.now(), v.StatedCost(usd, covered)))

    def now(self) -> int:
        self.time = next(filter(None, map(milliseconds, reversed(self.stamps))), self.time)
        self.stamps.clear()
        return self.time


def _text(value: object) -> str | None:
    return value if value and isinstance(value, str) else None

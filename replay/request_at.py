"""What the model saw at one point of a log."""

from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError, WakelineError
from wakeline.events.frames import Damage
from wakeline.events.reader import Reader
from wakeline.events.store import Store
from wakeline.projections.state import State
from wakeline.runtime.agent.request import build_request


class Moment(NamedTuple):
    state: State
    store: Store
    damage: list[Damage]  # up to that point
    summary_request: v.SummaryRequested | None = None  # if that is the event at that point

    def request(self) -> dict[str, Any]:
        """The request as the log has it, and in `body` as it was sent, if its API is known."""
        from wakeline.runtime.agent.compaction.summary import build_summary_request
        from wakeline.runtime.models.apis import adapter_for

        state, terms, asked = self.state, self.state.terms.latest, self.summary_request
        request = build_summary_request(state, asked) if asked else build_request(state)
        is_current = terms and request and request.route == terms.route
        api = asked.api if asked else terms.api if terms and is_current else None
        body = (
            adapter_for(api).body(replace(request, store=self.store)) if api and request else None
        )
        return {
            "provider": request.route.provider if request else None,
            "model": request.route.model if request else None,
            "system": request.system if request else state.surface.system,
            "tools": request.tools if request else [],
            "messages": request.messages if request else state.surface.messages,
            "body": jsontext.decode(body) if body else None,
        }


def at(path: Path, seq: int | None) -> Moment:
    """After the event at `seq`; for a reply, before it, which is the request that it answers."""
    reader, moment = Reader(path), Moment(State(), Store.around(path), [])
    for record in reader:
        if isinstance(record, Damage):
            moment.damage.append(record)
            continue
        is_reply = isinstance(record.data, v.AssistantMessage)
        if seq is not None and (record.seq > seq or (record.seq == seq and is_reply)):
            return moment
        moment.state.apply(record)
        if record.seq == seq:
            asked = record.data if isinstance(record.data, v.SummaryRequested) else None
            return moment._replace(summary_request=asked)
    if reader.header is None:
        raise WakelineError(f"{path}: {moment.damage[0].message}")
    if seq is not None and not moment.damage:
        raise UsageError(f"there is no seq {seq}: the log ends at {moment.state.seq}")
    return moment

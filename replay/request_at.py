"""What the model saw at one point of a log."""

from pathlib import Path
from typing import Any, NamedTuple

from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError, WakelineError
from wakeline.events.frames import Damage
from wakeline.events.reader import Reader
from wakeline.projections.state import State
from wakeline.runtime.agent.request import build_request


class Moment(NamedTuple):
    state: State
    damage: list[Damage]  # up to that point

    def request(self) -> dict[str, Any]:
        """As the log has it, and in `body` as it was sent, if the provider's API is known."""
        state, request = self.state, build_request(self.state)
        return {
            "provider": request.route.provider if request else None,
            "model": request.route.model if request else None,
            "system": request.system if request else state.surface.system,
            "tools": request.tools if request else [],
            "messages": state.surface.messages,
            "body": self._body(),
        }

    def _body(self) -> Any:
        from wakeline.runtime.models.providers import adapter_for

        terms, request = self.state.terms.latest, build_request(self.state)
        if not (terms and terms.api and request and request.route == terms.route):
            return None
        return jsontext.decode(adapter_for(terms.api).body(request))


def at(path: Path, seq: int | None) -> Moment:
    """After the event at `seq`; for a reply, before it, which is the request that it answers."""
    reader, moment = Reader(path), Moment(State(), [])
    for record in reader:
        if isinstance(record, Damage):
            moment.damage.append(record)
            continue
        is_reply = isinstance(record.data, v.AssistantMessage)
        if seq is not None and (record.seq > seq or (record.seq == seq and is_reply)):
            return moment
        moment.state.apply(record)
        if record.seq == seq:
            return moment
    if reader.header is None:
        raise WakelineError(f"{path}: {moment.damage[0].message}")
    if seq is not None and not moment.damage:
        raise UsageError(f"there is no seq {seq}: the log ends at {moment.state.seq}")
    return moment

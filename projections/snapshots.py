"""What one log says of the workspace's files."""

from typing import ClassVar, NamedTuple

from msgspec.structs import replace

from wakeline.events import jsontext
from wakeline.events import vocabulary as v

CHANGED_OUTSIDE = "files-changed"  # These are the kinds of the messages that tell the model.
RESTORED = "files-restored"


class CallSite(NamedTuple):
    """A call, with what led to it. A run of a hook counts as a call too."""

    call: v.ToolCall  # with the arguments that it ran with
    seq: int
    time: int
    model: str | None
    prompt: str | None
    is_job: bool = False  # It started a background job.


class Recorded(NamedTuple):
    seq: int
    time: int
    data: v.SnapshotsStarted | v.Snapshot | v.RestoreStarted
    site: CallSite | None = None
    is_inherited: bool = False


class Snapshots:
    READS: ClassVar[tuple[type[v.Payload], ...]] = (
        v.SnapshotsStarted,
        v.SnapshotsStopped,
        v.Snapshot,
        v.RestoreStarted,
        v.RestoreEnded,
        v.Terms,
        v.Origin,
        v.TurnStart,
        v.UserMessage,
        v.RequestHeader,
        v.ToolCall,
        v.ApprovalAsked,
        v.CallStarted,
        v.ChildStarted,
        v.ToolResult,
        v.JobRegistered,
        v.JobSettled,
        v.HookInvoked,
        v.HookResult,
        v.EndSeed,
    )

    def __init__(self) -> None:
        self.records: list[Recorded] = []
        self.stopped: v.SnapshotsStopped | None = None
        self.open_restore: v.RestoreStarted | None = None
        self.stopped_at: int | None = None  # the time at which they last stopped
        self.protected: set[str] = set()  # every glob that a role has protected
        self.hidden: set[str] = set()
        self.last_time = 0
        self.turn_starts: dict[int, int] = {}  # the time of each turn
        # These calls may have run, and no snapshot is known to have followed them.
        self.unfinished: dict[str, CallSite] = {}
        # The model has not been told of these yet.
        self.changed_outside: dict[str, v.FileStatus] = {}
        self.restores: list[v.RestoreStarted] = []
        self._held: dict[str, CallSite] = {}
        self._model: str | None = None
        self._prompt: str | None = None

    def apply(self, event: v.Event) -> None:
        self.last_time = event.time
        match data := event.data:
            case v.ToolCall():
                self._begin(
                    replace(data, arguments=data.rewritten) if data.rewritten else data, event
                )
            case v.HookInvoked(timeout_sec=float()) if data.point != "Notification":
                name, limit = f"{data.point} hook", {"timeout_sec": data.timeout_sec}
                call = v.ToolCall(
                    data.turn, data.step, data.handler_id, name, jsontext.as_text(limit)
                )
                self._begin(call, event)
            case v.HookResult():
                self.unfinished.pop(data.handler_id, None)
            case v.ToolResult() if data.error != v.OUTCOME_UNKNOWN:
                self._held.pop(call_id := data.message.tool_call_id or "", None)
                if call_id in self.unfinished and not self.unfinished[call_id].is_job:
                    del self.unfinished[call_id]
            case v.JobRegistered(tool_call=v.JobCall(call_id=call_id)) if (
                call_id in self.unfinished
            ):
                self.unfinished[call_id] = self.unfinished[call_id]._replace(is_job=True)
            case v.JobSettled(tool_call=v.JobCall(call_id=call_id)):
                self.unfinished.pop(call_id, None)
            case v.ApprovalAsked() | v.ChildStarted() if data.call_id in self.unfinished:
                self._held[data.call_id] = self.unfinished.pop(data.call_id)
            case v.CallStarted() if data.call_id in self._held:
                self.unfinished[data.call_id] = self._held.pop(data.call_id)._replace(
                    time=event.time
                )
            case v.UserMessage():
                self._message(data)
            case v.RequestHeader():
                self._model = str(data.header.config)
            case v.TurnStart():
                self.turn_starts[data.turn] = event.time
            case v.Terms():
                self.protected.update(data.permissions.protected if data.permissions else ())
                self.hidden.update(data.hidden_paths)
            case v.Origin():
                self.protected.update(glob for bound in data.bounds for glob in bound.protected)
            case v.Snapshot():
                self._snapshot(event, data)
            case v.SnapshotsStarted():
                self.records.append(Recorded(event.seq, event.time, data))
                self.stopped = None
            case v.SnapshotsStopped():
                self.stopped, self.stopped_at = data, event.time
            case v.RestoreStarted():
                self.records.append(Recorded(event.seq, event.time, data))
                self.open_restore = data
                self.restores.append(data)
            case v.RestoreEnded():
                self.open_restore = None
            case v.EndSeed(inherited=True):
                self.records = [record._replace(is_inherited=True) for record in self.records]
                self.unfinished, self.open_restore, self.stopped = {}, None, None

    def _begin(self, call: v.ToolCall, event: v.Event) -> None:
        site = CallSite(call, event.seq, event.time, self._model, self._prompt)
        self.unfinished[call.call_id] = site

    def _snapshot(self, event: v.Event, data: v.Snapshot) -> None:
        site = self.unfinished.get(data.call_id or "")
        self.records.append(Recorded(event.seq, event.time, data, site))
        if data.interrupted:
            self.unfinished.pop(data.call_id or "", None)
        if data.by == "outside":
            self.changed_outside |= {change.path: change.status for change in data.files}

    def _message(self, message: v.UserMessage) -> None:
        kind = message.source.kind
        if kind in ("user", "agent-message"):
            self._prompt = message.text
        elif kind == CHANGED_OUTSIDE:
            self.changed_outside = {}
        elif kind == RESTORED:
            self.restores = []

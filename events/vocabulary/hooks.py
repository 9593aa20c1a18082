"""dsh's events for hooks. dsh accepts the keys that wakeline adds to them."""

from wakeline.events.vocabulary.envelope import Payload

HOOK_DIALECT = "claude-code"  # It also starts each `handlerId`.
BLOCKED = "blocked"  # the kind of a turn's end after a hook has dropped its prompt


class HookInvoked(Payload, frozen=True):
    """A hook is about to run. `point` is its event, such as `PreToolUse`."""

    TYPE = "hook/invoked"
    turn: int
    point: str
    dialect: str
    handler_id: str
    matcher: str | None = None
    # Ours.
    step: int = 0
    command: str | None = None
    file: str | None = None  # that defines it
    sandboxed: bool | None = None
    timeout_sec: float | None = None


class HookResult(Payload, frozen=True):
    """A hook has ended. `decision` is pass, allow, ask, deny, block or stop."""

    TYPE = "hook/result"
    turn: int
    point: str
    handler_id: str
    decision: str
    exit_code: int | None = None
    stderr_summary: str | None = None
    duration_ms: int | float | None = None
    # Ours.
    command: str | None = None
    # This names what it ran for, such as a call or a prompt. A cancelled run has none.
    subject: str | None = None
    reason: str | None = None  # for its decision
    error: str | None = None  # if it failed
    arguments: str | None = None  # that the call has from now on
    context: str | None = None  # what the model is to be told
    system_message: str | None = None  # what the user is to be told
    changed: dict[str, str] | None = None  # the new digests of files that the model has read
    sandboxed: bool | None = None

    @property
    def objects(self) -> bool:
        return self.decision in ("deny", "block", "stop")

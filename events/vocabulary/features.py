"""dsh's events for approvals, the inbox, titles, subagents and compaction."""

from typing import Any, Literal

from wakeline.events.messages import Block, Image, Record, Usage
from wakeline.events.vocabulary.conversation import Cause, UserMessage
from wakeline.events.vocabulary.envelope import Payload

# Approvals


SandboxMode = Literal["read-only", "workspace-write", "danger-full-access"]
Category = Literal["push", "deploy", "execute", "network", "protected"]
Policy = Literal["auto", "ask", "deny"]
GateMode = Literal["ask", "deny", "auto"]


class ApprovalAsked(Payload, frozen=True):
    """A tool call needs approval or an answer."""

    TYPE = "approval/asked"
    id: str
    tool_name: str
    call_id: str | None = None
    reason: str | None = None
    # Ours. With `arguments`, the call has started only once `call-started` is logged.
    arguments: str | None = None
    rules: tuple[str, ...] = ()  # those that asked
    prefixes: tuple[str, ...] = ()  # rules such as `bash(npm test:*)` that together would settle it


class Decider(Record, frozen=True):
    kind: Literal["person", "rule"]
    name: str
    channel: str | None = None  # how a person answered: terminal, cli


class Choice(Record, frozen=True):
    """A person's answer to one question of `ask_user_question`."""

    id: str
    selected: tuple[str, ...]  # the labels of options
    custom: str | None = None  # their own words


class ApprovalDecided(Payload, frozen=True):
    """The answer to an `approval/asked` event. Only the first answer counts."""

    TYPE = "approval/decided"
    id: str
    outcome: str  # allowed-once, rejected, cancelled, unavailable
    # Ours.
    decided_by: Decider | None = None
    note: str | None = None
    for_session: bool = False  # it also covers the same call from now on
    receipt: str | None = None  # by which whoever mailed it knows it for their own
    for_project: bool = False  # the question's `prefixes` are allowed in the project from now on
    answers: tuple[Choice, ...] = ()

    @property
    def allowed(self) -> bool:
        return self.outcome == "allowed-once"


class SandboxSet(Payload, frozen=True):
    """The sandbox mode that applies from this event on."""

    TYPE = "sandbox/mode"
    mode: str


class ApprovalPolicy(Payload, frozen=True):
    """Whether a person is asked to approve tool calls from this event on."""

    TYPE = "approval/policy"
    policy: str  # ask, never


class PlanMode(Payload, frozen=True):
    """Whether the session is in plan mode, which is read-only, from this event on."""

    TYPE = "plan/mode"
    active: bool


# The session


Queue = Literal["next-turn", "next-step"]


class InboxSpliced(Payload, frozen=True):
    """Messages are added to or removed from a queue that is read at the next step or turn."""

    TYPE = "agent/inbox/spliced"
    target: Queue
    start: int
    inserted: tuple[UserMessage, ...]
    removed_count: int = 0
    outcome: str | None = None


class Title(Payload, frozen=True):
    """The session's title, which replaces any earlier one."""

    TYPE = "session/title"
    title: str
    message_seqs: tuple[int, ...]
    source: Cause


class CommandPart(Record, frozen=True):
    text: str = ""
    shell: str | None = None  # a command line, whose result takes this place


class CommandRun(Payload, frozen=True):
    """A slash command starts."""

    TYPE = "command/run"
    command_id: str
    name: str
    source: Cause
    args: str | None = None  # with its leading space
    # Ours.
    prompt_id: str | None = None  # the message that named it
    parts: tuple[CommandPart, ...] = ()
    images: tuple[Image, ...] = ()
    is_skill: bool = False


class CommandDone(Payload, frozen=True):
    """A slash command has ended."""

    TYPE = "command/done"
    command_id: str
    kind: str  # success, error
    text: str | None = None


# Children


class SubagentCatalog(Payload, frozen=True, forbid_unknown_fields=True):
    """dsh started a subagent, which has a log of its own."""

    TYPE = "subagent/catalog"
    version: int
    child_id: str
    child_created_at: int
    mode: str
    label: str | None = None


class SubagentDescriptor(Payload, frozen=True):
    """This session is a subagent of dsh."""

    TYPE = "subagent/descriptor"
    label: str | None = None


# Compaction


class SeqRange(Record, frozen=True):
    start: int
    end: int


class CompactionStart(Payload, frozen=True):
    """A compaction starts, which shortens what the model sees. `turn` is null between turns."""

    TYPE = "compaction/start"
    compaction_id: str
    turn: int | None
    source_command_id: str | None = None


class CompactionSummary(Payload, frozen=True):
    """The summary of a range of messages. The model sees it only after the message that follows."""

    TYPE = "compaction/summary"
    compaction_id: str
    summary: tuple[Block, ...]
    shadowed_range: SeqRange
    shadowed_seqs: tuple[int, ...]
    usage: Usage | None = None
    shadowed_token_count: float | None = None
    provider: str | None = None
    model: str | None = None


class CompactionEnd(Payload, frozen=True):
    """A compaction ends. `error` is present if it failed."""

    TYPE = "compaction/end"
    compaction_id: str
    turn: int | None
    error: Any = None
    source_command_id: str | None = None


class CompactionPrune(Payload, frozen=True):
    """One large tool result is about to be replaced by a shortened copy."""

    TYPE = "compaction/prune"
    shadowed_range: SeqRange
    shadowed_seqs: tuple[int, ...]


class JobCall(Record, frozen=True):
    call_id: str
    root_call_id: str | None = None


class JobRegistered(Payload, frozen=True, kw_only=True):
    """A command has started in the background. dsh logs this for every command."""

    TYPE = "job/registered"
    job_id: str
    owner: str | None = None
    kind: str
    label: str
    started_at: int
    tool_call: JobCall | None = None


class JobSettled(Payload, frozen=True, kw_only=True):
    """A background command has ended."""

    TYPE = "job/settled"
    job_id: str
    owner: str | None = None
    kind: str
    label: str
    started_at: int
    tool_call: JobCall | None = None
    finished_at: int | None = None
    status: str
    cause: str | None = None
    producer_reported: bool | None = None
    detail: str | None = None


# dsh knows these, and wakeline passes over them.
UNTYPED = frozenset(
    """
    agent-preset/selected deliverables/presented feedback/message-delete
    feedback/message-put feedback/record goal/change image/offload
    model/selection permission/preset schedule/change
    session-log-deepseek/delivery-accepted session/title-llm-request subagent/model-selection-policy
    team/member team/message/delivered team/message/queued team/task tool-workflow/agent-end
    tool-workflow/agent-start tool-workflow/run-end tool-workflow/run-start tool/ptc-dispatch
    tool/ptc-dispatch-start web/deepseek-search-llm-request working-directory/change
    workspace/changes
    """.split()  # noqa: SIM905
)

"""Wakeline's own events, which dsh keeps and ignores."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from wakeline.events.messages import Record, Usage
from wakeline.events.vocabulary.conversation import Route
from wakeline.events.vocabulary.envelope import OWN_PREFIX, OwnPayload
from wakeline.events.vocabulary.features import Category, Decider, GateMode, Policy, SandboxMode
from wakeline.events.vocabulary.requests import WireOptions


class Seal(OwnPayload, frozen=True):
    """The SHA-256 of every decompressed byte before this line, earlier seals included."""

    TYPE = OWN_PREFIX + "seal"
    hash: str


class CallStarted(OwnPayload, frozen=True):
    """An approved tool call is about to run. Until this is on disk, the call counts as waiting."""

    TYPE = OWN_PREFIX + "call-started"
    call_id: str


class Flags(Record, frozen=True):
    """Choices that were made for one session, over its config. They hold on every resume."""

    role: str | None = None
    gate_mode: GateMode | None = None
    allow: tuple[str, ...] = ()
    sandbox: SandboxMode | None = None
    budget_usd: Annotated[float, Meta(ge=0, le=1e9)] | None = None
    max_steps: Annotated[int, Meta(ge=1)] | None = None
    conversation: bool | None = None
    workflow: str | None = None  # that a conversation follows
    served: bool | None = None  # `serve` picks it up after a restart
    coding: bool | None = None  # a conversation with the full window, memory and workflows
    role_budget_usd: Annotated[float, Meta(ge=0, le=1e9)] | None = None  # replaces the role's
    task_model: str | None = None  # of a run that was resumed with another model


class Bound(Record, frozen=True, kw_only=True):
    """The permissions of one session. They also bind all of its descendants."""

    role: str
    lists_programs: bool
    approval_required: tuple[Category, ...]
    network: tuple[str, ...]
    protected: tuple[str, ...]
    gate_policies: dict[str, Policy]
    gate_mode: GateMode
    sandbox: SandboxMode
    programs: tuple[str, ...] = ()  # if its role lists any
    open_hosts: tuple[str, ...] = ()  # the `network` setting; `network` above is the role's


class BuiltIns(Record, frozen=True, kw_only=True):
    """What tells wakeline's part of the prompt and the tools from the user's part."""

    tools: tuple[str, ...] = ()  # every built-in tool, whether or not the session has it
    prompt_role: str | None = None  # the built-in role whose prompt begins the system prompt
    prompt_length: int = 0  # characters
    # The descriptions of built-in tools list these two settings of the user's.
    allowed_workers: dict[str, bool] = {}  # noqa: RUF012
    user_workflows: dict[str, str] = {}  # noqa: RUF012
    for_agent_files: tuple[str, ...] = ()  # the tools that it has only because of `.claude/agents`


class Terms(OwnPayload, frozen=True):
    """The model, role, permissions and limits from this event on, and the flags that set them."""

    TYPE = OWN_PREFIX + "terms"
    flags: Flags
    route: Route
    role: str
    gate_mode: GateMode
    gate_policies: dict[str, str]
    sandboxed: bool
    budget_usd: float | None
    workspace: str | None = None  # kept, since a command can plant a `.git` that would move it
    api: str | None = None  # that the route's provider speaks
    test_command: str | None = None
    context_window: int | None = None  # tokens
    wire: WireOptions | None = None
    permissions: Bound | None = None
    hidden_paths: tuple[str, ...] = ()
    built_ins: BuiltIns | None = None


class CancelRequested(OwnPayload, frozen=True):
    """Another process asked the session to stop."""

    TYPE = OWN_PREFIX + "cancel-requested"
    id: str
    by: Decider


class Worktree(OwnPayload, frozen=True):
    """The session has a new git worktree, in which `setup_command` has not run yet."""

    TYPE = OWN_PREFIX + "worktree"
    path: str
    branch: str
    repository: str  # the checkout that it was made from, whose config applies
    base: str  # a commit
    # This has a digest of each filter that the user had configured. Version 0.1.0 recorded none.
    git_filters: dict[str, str] | None = None


class BatchTask(OwnPayload, frozen=True):
    """The session runs one task of a batch. Its log is created with this event."""

    TYPE = OWN_PREFIX + "batch-task"
    batch: str  # It names the batch file and its generation, and the session's id ends with it.
    task: str  # the id of its row


class Moved(OwnPayload, frozen=True):
    """The session now works in `cwd`. If that is a worktree, a `worktree` event follows."""

    TYPE = OWN_PREFIX + "moved"
    cwd: str


class CommandStarted(OwnPayload, frozen=True):
    """A command that is not a tool call, such as `setup_command`, is about to run."""

    TYPE = OWN_PREFIX + "command-started"
    command: str
    git_filter: str | None = None  # if the command applies this filter to a new worktree


class WorktreeSetup(OwnPayload, frozen=True):
    """`setup_command`, or the command that applies a git filter, ran in the worktree."""

    TYPE = OWN_PREFIX + "worktree-setup"
    command: str
    exit_code: int
    output: str
    git_filter: str | None = None


class HostContacted(OwnPayload, frozen=True):
    """A sandboxed command asked the proxy for a host.

    Each outcome is logged only the first time.
    """

    TYPE = OWN_PREFIX + "host-contacted"
    host: str
    port: int
    outcome: Literal["reached", "refused", "unreachable"]
    reason: str | None = None


class Origin(OwnPayload, frozen=True, kw_only=True):
    """A child session's first event, which records its parent, its kind and its limits.

    When an ancestor's limits change, this is logged again with both the old and the new limits.
    """

    TYPE = OWN_PREFIX + "origin"
    parent: str
    root: str
    kind: str
    lineage: Annotated[
        tuple[str, ...], Meta(min_length=1)
    ]  # names, from the root's child to itself
    template: str | None
    bounds: tuple[Bound, ...]
    project: str  # the folder whose config applies
    in_worktree: bool
    persona: str | None = None
    allowed_tools: tuple[str, ...] | None = None
    denied_tools: tuple[str, ...] = ()
    max_tokens: int | None = None
    reasoning_effort: str | None = None
    max_steps: int | None = None


class ChildStarted(OwnPayload, frozen=True):
    """A tool call starts a child session. This is on disk before the child's log is created."""

    TYPE = OWN_PREFIX + "child-started"
    id: str
    kind: str
    name: str
    template: str | None
    call_id: str
    background: bool


class ChildReported(OwnPayload, frozen=True):
    """The parent is told that a child's turn has ended, in a tool result or in a notice."""

    TYPE = OWN_PREFIX + "child-reported"
    id: str
    turn: int


class ChildRemoved(OwnPayload, frozen=True):
    """A child was removed, so its name can be used again. Its log is kept."""

    TYPE = OWN_PREFIX + "child-removed"
    id: str


class Baseline(OwnPayload, frozen=True):
    """The git status of a workspace without snapshots, recorded before work starts in it."""

    TYPE = OWN_PREFIX + "baseline"
    head: str | None
    dirty: dict[str, str]  # a digest for each path that `git status` lists
    time: int = 0  # Only 0.1.0 used it.
    ignored: tuple[str, ...] | None = None  # the files and folders that git ignored


WorkerStatus = Literal["COMPLETED", "FAILED", "TIMEOUT", "ABORTED", "ERROR"]
Verdict = Literal["PASS", "FAIL"]


class WorkerStarted(OwnPayload, frozen=True):
    """A worker (another coding CLI) has started. It has no wakeline log, so it ends in this one."""

    TYPE = OWN_PREFIX + "worker-started"
    id: str
    call_id: str
    worker: str
    role: str
    terminal: str | None  # None if it could not be started
    task: str  # its start
    evidence: str  # a folder


class WorkerEnded(OwnPayload, frozen=True, kw_only=True):
    """A worker has ended.

    The event records its outcome, its usage and the files that it changed.
    """

    TYPE = OWN_PREFIX + "worker-ended"
    id: str
    status: WorkerStatus
    exit_code: int | None = None
    duration_ms: int | None = None
    verdict: Verdict | None = None
    tail: str = ""  # of its output, masked
    answer: str | None = None  # masked; kept if the worker spoke for the session
    evidence: str
    files: tuple[str, ...] = ()  # relative to the workspace
    model: str | None = None
    usage: Usage | None = None  # absent if it never reached a model
    session: str | None = None  # the CLI's own id for it
    transcript: str | None = None  # where the CLI keeps that


class Checkout(OwnPayload, frozen=True):
    """The commit that the workspace was on when the session began."""

    TYPE = OWN_PREFIX + "checkout"
    commit: str
    branch: str | None
    dirty: bool


class Forked(OwnPayload, frozen=True):
    """The session from which the earlier events were copied. The fork's seals start a new chain."""

    TYPE = OWN_PREFIX + "fork"
    source: str  # a session id
    source_path: str
    at_seq: int  # in the source
    old_head: str | None


class StatedCost(OwnPayload, frozen=True):
    """The cost so far, including children, as another agent's transcript states it."""

    TYPE = OWN_PREFIX + "stated-cost"
    usd: float
    output_tokens: int  # that the figure covers


class RequestCounted(OwnPayload, frozen=True):
    """Another agent made a request that is not a step in this log, such as an inline subagent's."""

    TYPE = OWN_PREFIX + "request-counted"
    id: str | None
    model: str | None  # PROVIDER/MODEL
    usage: Usage


class Imported(OwnPayload, frozen=True):
    """All earlier events were copied from another agent's history."""

    TYPE = OWN_PREFIX + "import"
    source: str  # a session id
    source_path: str
    format: str
    events: int  # that the source had
    reader: int = 0  # the version of the code that read it; 0 is release 0.1.0, which miscounted


class Repaired(OwnPayload, frozen=True):
    """The log was rebuilt from a damaged one. Its seals start a new chain."""

    TYPE = OWN_PREFIX + "repair"
    original: str  # the file beside the log that has the old bytes
    original_sha256: str
    old_head: str | None  # the hash in the last seal that could be read
    lost: tuple[str, ...]
    changed: tuple[str, ...]


class SetAside(OwnPayload, frozen=True):
    """The original form of an event that could not be kept unchanged when the log was rebuilt."""

    TYPE = OWN_PREFIX + "set-aside"
    reason: str
    event: Any

"""Wakeline's events for workflow runs, and for the sessions that do their tasks."""

from typing import Any, Literal

from wakeline.events.vocabulary.envelope import OWN_PREFIX, OwnPayload


class RunStarted(OwnPayload, frozen=True, kw_only=True):
    """A workflow run's first event.

    It copies the workflow, so later edits do not affect the run.
    """

    TYPE = OWN_PREFIX + "run-started"
    workflow: dict[str, Any]
    request: str
    output_schema: Any = None
    parent_run_id: str | None = None  # the session that started it
    thread: str | None = None  # the conversation that it belongs to
    model: str | None = None  # for every task, whatever its role's tier
    fallback_model: str | None = None  # its conversation's, for a role that the config gives none
    base_branch: str | None = None  # the branch that was checked out; 0.1.0 recorded none


class NodeStarted(OwnPayload, frozen=True):
    """A workflow node starts. `id` identifies this visit to the node, and a resume keeps it."""

    TYPE = OWN_PREFIX + "node-started"
    id: str
    node: str
    type: str
    child: str | None = None  # the session that is to do it
    after_snapshot: int | None = None  # an `order`; the node's files are those of later snapshots


class NodeEnded(OwnPayload, frozen=True, kw_only=True):
    """A visit to a node has ended, and is never repeated.

    A failure with no `next` fails the run.
    """

    TYPE = OWN_PREFIX + "node-ended"
    id: str
    node: str
    status: Literal["completed", "failed"]
    output: Any = None
    next: str | None = None
    files: tuple[str, ...] = ()  # that it changed, relative to the workspace
    byproducts: tuple[str, ...] = ()  # that only a gate's commands changed; no commit has them
    digest: str | None = None  # of the changeset that a gate checked or a person was shown
    commit_message: str | None = None  # as a task proposed it
    # This says why it failed, if nothing went wrong: a person said no or asked for changes, or the
    # files changed after they were checked.
    reason: Literal["declined", "revise", "stale"] | None = None
    skipped: bool = False  # It could not apply, as a commit outside git, and the run continued.

    @property
    def shown_status(self) -> str:
        return "skipped" if self.skipped else self.status


class NodeAttemptDiscarded(OwnPayload, frozen=True):
    """A task's result is discarded, because its turn ended before it read a steering note."""

    TYPE = OWN_PREFIX + "node-attempt-discarded"
    id: str
    node: str
    turn: int


class Steered(OwnPayload, frozen=True):
    """A steering note for the running tasks.

    If `visits` is empty, it was rejected as a conflict.
    """

    TYPE = OWN_PREFIX + "steered"
    id: str
    note: str
    source: Literal["agent", "cli", "telegram", "api"]
    visits: tuple[str, ...] = ()


class RunEnded(OwnPayload, frozen=True):
    """A run's answer and report when it stops. The run's `turn/end` event gives its status."""

    TYPE = OWN_PREFIX + "run-ended"
    answer: Any
    report: str


class TaskAssigned(OwnPayload, frozen=True):
    """This session runs a workflow node. Its output must match `schema`, if there is one."""

    TYPE = OWN_PREFIX + "task-assigned"
    node: str
    schema: Any = None


class TaskFinished(OwnPayload, frozen=True):
    """A task called `finish`. `errors` lists the ways in which its output fails the schema."""

    TYPE = OWN_PREFIX + "task-finished"
    output: Any
    errors: tuple[str, ...] = ()
    commit_message: str | None = None

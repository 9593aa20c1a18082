"""What any host of a task needs, on this machine or on a fleet's worker."""

from dataclasses import replace
from pathlib import Path

from msgspec import structs

from wakeline.batch.task import Task
from wakeline.batch.throttle import MachineThrottle
from wakeline.events import store
from wakeline.events import vocabulary as v
from wakeline.projections.parking import reasons_to_wake
from wakeline.projections.tree import Tree
from wakeline.runtime.api import New
from wakeline.runtime.setup.options import Options
from wakeline.runtime.workflows.start import RunRequest
from wakeline.runtime.workspace.worktrees import Base


def target_of(task: Task, repository: Path, options: Options) -> tuple[New, Options]:
    """Return the task's new session, and the host's options with the task's choices over them."""
    target = New(
        repository / task.folder,
        None if task.workflow else task.prompt,
        RunRequest(task.workflow, task.prompt) if task.workflow else None,
        task.session,
        Base(task.commit, task.branch),
        v.BatchTask(task.batch, task.id) if task.batch and task.id else None,
    )
    return target, options_of(task, options)


def options_of(task: Task, options: Options) -> Options:
    """Return the options for opening the task's session, whether it is new or stored."""
    return replace(
        options,
        model=task.model or options.model,
        flags=structs.replace(options.flags, role=task.role or options.flags.role),
        throttle=MachineThrottle(store.home()),
    )


def is_finished(tree: Tree) -> bool:
    """Return whether the task completed or a person ended it. No batch runs it again."""
    return tree.summary.status in ("completed", "cancelled") or tree.facts.is_declined


def can_continue(tree: Tree) -> bool:
    """Return whether a batch that is run again gives this stored task a host."""
    if tree.summary.status == "waiting":
        return bool(reasons_to_wake(tree))
    return not (is_finished(tree) or tree.summary.status in ("running", "damaged"))

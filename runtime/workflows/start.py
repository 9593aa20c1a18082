"""What is settled and checked before a run's log is made."""

from dataclasses import replace
from typing import Any, NamedTuple

import msgspec

from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError
from wakeline.runtime.config.workflows import Workflow
from wakeline.runtime.models import providers
from wakeline.runtime.setup import resolve as setups
from wakeline.runtime.setup import start
from wakeline.runtime.setup.resolve import Options, Setup
from wakeline.runtime.workspace import worktrees
from wakeline.tools import output_schema as outputs
from wakeline.tools.system import git


class Order(NamedTuple):
    workflow: str
    request: str
    output_schema: Any = None
    thread: str | None = None
    fallback_model: str | None = None


class Prepared(NamedTuple):
    setup: Setup
    first: list[v.Payload]
    warnings: list[str]


def prepare(run_id: str, order: Order, setup: Setup, options: Options) -> Prepared:
    """`setup` is the run's own, as if it were to work in place."""
    workflow = setup.loaded.workflow(order.workflow)
    if not order.request.strip():
        raise UsageError("the request is empty")
    if order.output_schema is not None:
        outputs.check_schema(order.output_schema)
        if not workflow.last_tasks():
            raise UsageError(f"`{order.workflow}` has no task that an output schema could bind")
    started = v.RunStarted(
        workflow=msgspec.to_builtins(workflow),
        request=order.request,
        output_schema=order.output_schema,
        parent_run_id=setup.origin.parent if setup.origin else None,
        thread=order.thread,
        model=options.model and absolute_model(options.model, setup),
        fallback_model=order.fallback_model,
    )
    _check_roles(workflow, started, setup, replace(options, config=setup.loaded))
    title = v.Title(" ".join(order.request[:800].split())[:80], (), v.Cause("user"))
    first: list[v.Payload] = [started, *filter(None, [setup.origin]), title]
    warnings = []
    if not workflow.conversation and git.head(setup.workspace):
        if git.has_changes(setup.workspace):
            warnings.append(f"the uncommitted changes in {setup.workspace} stay behind")
        first.append(worktree := worktrees.plan(setup, run_id))
        setup = worktrees.moved_into(worktree, setup)
    return Prepared(setup, [*first, *start.start_events(None, setup, None)], warnings)


def absolute_model(given: str, setup: Setup) -> str:
    """A script's path is relative to the host's folder, which a task does not share."""
    return str(providers.parse_route(given, setup.config.providers, None))


def model_for(role: str, started: v.RunStarted, setup: Setup) -> str | None:
    """None leaves it to the config."""
    config, known = setup.config, setup.loaded.roles.get(role)
    is_configured = config.model or (known and known.model_tier in config.tiers)
    return started.model or (None if is_configured else started.fallback_model)


def _check_roles(workflow: Workflow, started: v.RunStarted, setup: Setup, options: Options) -> None:
    """So that a missing model, key or price shows now, and not at some later node."""
    for role in {node.role for node in workflow.nodes.values() if node.type in ("task", "decide")}:
        flags = v.Flags(role, sandbox="danger-full-access", budget_usd=setup.config.budget_usd)
        own = replace(options, flags=flags, model=model_for(role, started, setup))
        setups.resolve(setup.cwd, own, project=setup.project)

"""Checks a request for a workflow run, and prepares the first events of its log."""

from dataclasses import replace
from typing import Any, NamedTuple

import msgspec

from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError
from wakeline.runtime.config import providers
from wakeline.runtime.config.workflows import Workflow
from wakeline.runtime.setup import start
from wakeline.runtime.setup.options import Options
from wakeline.runtime.setup.resolve import resolve
from wakeline.runtime.setup.settings import Setup
from wakeline.runtime.workflows import preflight
from wakeline.runtime.workspace import checkout, worktrees
from wakeline.tools.output_schema import check_schema
from wakeline.tools.system import git


class RunRequest(NamedTuple):
    workflow: str
    request: str
    output_schema: Any = None
    thread: str | None = None
    fallback_model: str | None = None


class Prepared(NamedTuple):
    setup: Setup
    first: list[v.Payload]
    warnings: list[str]  # of the checks before the run
    leaves_changes: bool  # The checkout has uncommitted changes, which its worktree lacks.


def prepare(
    run_id: str,
    asked: RunRequest,
    setup: Setup,
    options: Options,
    base: worktrees.Base | None = None,
) -> Prepared:
    """`setup` is the run's own, as if it were to work in place. With `base`, it never does."""
    workflow = setup.loaded.workflow(asked.workflow)
    if not asked.request.strip():
        raise UsageError("the request is empty")
    if asked.output_schema is not None:
        check_schema(asked.output_schema)
        if not workflow.last_tasks():
            raise UsageError(f"`{asked.workflow}` has no task that an output schema could bind")
    root = setup.workspace.root
    status = base or checkout.observe(root)
    started = v.RunStarted(
        workflow=msgspec.to_builtins(workflow),
        request=asked.request,
        output_schema=asked.output_schema,
        parent_run_id=setup.origin.parent if setup.origin else None,
        thread=asked.thread,
        model=options.model and absolute_model(options.model, setup),
        fallback_model=asked.fallback_model,
        base_branch=status.branch if status else None,
    )
    _check_roles(workflow, started, setup, replace(options, config=setup.loaded))
    title = v.Title(" ".join(asked.request[:800].split())[:80], (), v.Cause("user"))
    first: list[v.Payload] = [started, *filter(None, [setup.origin]), title]
    warnings = preflight.check(workflow, setup, started.base_branch, base.commit if base else None)
    leaves_changes = False
    if base or (not workflow.conversation and git.head(root)):
        leaves_changes = git.has_changes(root)
        worktree, workspace = worktrees.plan(setup.workspace, run_id, base)
        first.append(worktree)
        setup = replace(setup, workspace=workspace)
    first += start.start_events(None, setup, None)
    return Prepared(setup, first, warnings, leaves_changes)


def absolute_model(given: str, setup: Setup) -> str:
    """A script's path is relative to the host's folder, which a task does not share."""
    return str(providers.parse_route(given, setup.config.providers, None))


def model_for(role: str, started: v.RunStarted, setup: Setup) -> str | None:
    """The model for a node's role. None leaves the choice to the config."""
    config, known = setup.config, setup.loaded.roles.get(role)
    is_configured = config.model or (known and known.model_tier in config.tiers)
    return started.model or (None if is_configured else started.fallback_model)


def _check_roles(workflow: Workflow, started: v.RunStarted, setup: Setup, options: Options) -> None:
    """Report a missing model, key or price now, and not at some later node."""
    for role in {node.role for node in workflow.nodes.values() if node.type in ("task", "decide")}:
        # Nothing runs here, so no sandbox is looked for, unless the host insists on one.
        sandbox: v.SandboxMode | None = None if options.confinement else "danger-full-access"
        flags = v.Flags(role, sandbox=sandbox, budget_usd=setup.config.budget_usd)
        own = replace(options, flags=flags, model=model_for(role, started, setup))
        resolve(setup.workspace.cwd, own, project=setup.workspace.project)

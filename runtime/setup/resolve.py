"""All that a session is run with, settled and checked before its log is touched."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import structs

from wakeline.events import jsontext, store
from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError
from wakeline.projections.family import SUBAGENT
from wakeline.projections.state import State
from wakeline.runtime.config import loader
from wakeline.runtime.config.roles import DEFAULT_ROLE, RUNNER, Role
from wakeline.runtime.config.schema import Config
from wakeline.runtime.config.yamlfile import suggestion
from wakeline.runtime.models import compatibility, prices, providers
from wakeline.runtime.models.base import Model, OnDelta, Reply, Request, Window
from wakeline.runtime.models.errors import ModelError
from wakeline.runtime.policy import tools as toolset
from wakeline.runtime.setup import inheritance
from wakeline.tools import registry
from wakeline.tools.builtin import runs, subagents
from wakeline.tools.contract import AnyTool
from wakeline.tools.system.files import workspace_of
from wakeline.tools.system.sandbox import bubblewrap
from wakeline.tools.workers import tool as workers

NONE = "none"  # given to --allow, it withdraws what earlier flags allowed

OWN = "wakeline"  # the provider of replies that the runtime writes itself
_ASSUMED_WINDOW = 128_000
# Gets a tool's name, arguments and value, and returns another value or None to keep it.
AfterTool = Callable[[str, dict[str, Any], Any], Any]


@dataclass(frozen=True)
class Options:
    """What the caller chose for this start or resume."""

    model: str | None = None
    flags: v.Flags = field(default_factory=v.Flags)
    trust: bool = False
    worktree: bool = False
    wait_for_approval: bool = False
    no_wait: bool = False  # stop the background children when the root is done
    picks_up: bool = False  # a failed, paused or cancelled turn is not tried again
    stays_open: bool = False  # the root waits for messages until it is closed
    home: Path = field(default_factory=store.home)
    tools: Mapping[str, AnyTool] = field(default_factory=registry.available)
    after_tool: AfterTool | None = None
    config: loader.Loaded | None = None  # in the place of the user's and the project's files


@dataclass(frozen=True)
class Setup:
    home: Path
    cwd: Path
    workspace: Path
    config: Config  # with the flags applied
    flags: v.Flags
    role: Role
    tools: Mapping[str, AnyTool]
    route: v.Route
    tariff: prices.Tariff | None
    bubblewrap: str | None  # the program, if commands are sandboxed
    sandbox_trouble: str | None  # why they are not, although they should be
    after_tool: AfterTool | None
    loaded: loader.Loaded  # which its children get too, whatever becomes of the files
    project: Path  # the folder whose config applies
    in_worktree: bool
    origin: v.Origin | None  # if it is a child

    def offered(self, state: State) -> dict[str, AnyTool]:
        """Only a person's turn can start a run, so that nothing re-dispatches by itself."""
        has_delegated = bool(state.family.of_kind(SUBAGENT))
        return {
            name: tool
            for name, tool in self._tailored.items()
            if (has_delegated or tool.group != subagents.MANAGING)
            and (state.turn.by_person or name != runs.START.name)
        }

    def connect(self) -> Model:
        if self.route.provider == OWN:
            return NoConnection()
        return providers.connect(self.route, self.config.providers)

    @cached_property
    def window(self) -> Window:
        return expected_window(self.route, self.config, self.home)

    @cached_property
    def _tailored(self) -> dict[str, AnyTool]:
        tools = dict(self.tools)
        if workers.DISPATCH.name in tools:
            tools[workers.DISPATCH.name] = workers.for_session(self.workers, self.workspace)
        if runs.START.name in tools:
            known = self.loaded.all_workflows().values()
            described = {w.workflow: w.description for w in known if not w.speaker}
            tools[runs.START.name] = runs.starting(described)
        return tools

    @property
    def workers(self) -> Sequence[str]:
        return ("claude",) if self.role.runtime == "claude" else self.config.workers.allow

    @property
    def terms(self) -> v.Terms:
        config, sandboxed = self.config, self.bubblewrap is not None
        provider = config.providers.get(self.route.provider)
        policies = {name: str(policy) for name, policy in config.gate_policies.items()}
        return v.Terms(
            self.flags,
            self.route,
            self.role.role,
            config.gate_mode,
            policies,
            sandboxed,
            config.budget_usd,
            str(self.workspace),
            provider.dialect if provider else None,
            config.test_command,
            self.window.tokens,
            wire_options(self.route, config),
        )


class NoConnection(Model):
    """In the place of a model, for a session that asks none."""

    async def stream(self, request: Request, on_delta: OnDelta) -> Reply:
        raise ModelError("INVALID_REQUEST", "this session has no model")


class NoModel(UsageError):
    def __init__(self, logged: v.Route | None) -> None:
        unknown = f"the session used {logged}, which is not set up here"
        super().__init__(unknown if logged else "no model is configured")


def resolve(
    cwd: Path,
    options: Options,
    *,
    workspace: Path | None = None,
    worktree_of: Path | None = None,
    project: Path | None = None,
    logged_route: v.Route | None = None,
    logged_flags: v.Flags | None = None,
    offline: v.Route | None = None,
    origin: v.Origin | None = None,
    is_run: bool = False,
) -> Setup:
    """`project` is the folder whose config applies. An `offline` route is never called."""
    workspace = workspace or workspace_of(cwd)
    project = project or (Path(origin.project) if origin else worktree_of or workspace)
    loaded = options.config or loader.load(
        options.home, project, trusted=options.trust, tools=options.tools
    )
    flags = _over(logged_flags or v.Flags(), options.flags)
    config, role = _with_flags(loaded.config, flags, options.tools), _role(loaded, flags)
    if is_run:
        role, offline = RUNNER, v.Route(OWN, "workflow")
        if flags.budget_usd is None:
            budget = tightest(config.budget_usd, config.run_budget_usd)
            config = structs.replace(config, budget_usd=budget)
    elif role.runtime == "claude":
        offline = v.Route(OWN, "claude")
    if origin:
        config, role = inheritance.narrowed(config, origin), inheritance.with_persona(role, origin)
    role, tools = toolset.choose(role, options.tools, config, origin)
    route = offline or _route(config, role, options.model, logged_route, project, origin)
    tariff = None if offline else _tariff(route, config, role, loaded, options.home)
    program = trouble = None
    runs_programs = "bash" in tools or config.setup_command or workers.DISPATCH.name in tools
    if config.sandbox != "danger-full-access" and runs_programs:
        try:
            program = bubblewrap.find_program(workspace)
        except bubblewrap.Unavailable as error:
            trouble = str(error)
    return Setup(
        home=options.home,
        cwd=cwd,
        workspace=workspace,
        config=config,
        flags=flags,
        role=role,
        tools=tools,
        route=route,
        tariff=tariff,
        bubblewrap=program,
        sandbox_trouble=trouble,
        after_tool=options.after_tool,
        loaded=loaded,
        project=project,
        in_worktree=worktree_of is not None or bool(origin and origin.in_worktree),
        origin=origin,
    )


def expected_window(route: v.Route, config: Config, home: Path) -> Window:
    """A model's context window, as far as it is known without asking its server."""
    provider = config.providers.get(route.provider)
    configured = config.settings_for(route).context_window
    if tokens := configured or (provider.context_window if provider else None):
        return Window(tokens, "config")
    if listed := provider and prices.find_window(route, config.providers, home / "cache"):
        return listed
    # Whoever sets a high threshold knows that the model can take it.
    return Window(max(_ASSUMED_WINDOW, (config.compact_at_tokens or 0) * 4 // 3 + 1), "assumed")


def wire_options(route: v.Route, config: Config) -> v.WireOptions | None:
    provider = config.providers.get(route.provider)
    if provider is None:
        return None
    extra_body = jsontext.decode(jsontext.encode(provider.extra_body))  # as the log will have it
    return compatibility.known_options(route, provider.api, extra_body)


def tightest(*budgets: float | None) -> float | None:
    return min((budget for budget in budgets if budget is not None), default=None)


def writable_paths(setup: Setup) -> list[Path]:
    if setup.config.sandbox == "read-only":
        return []
    extra = (setup.workspace / os.path.expanduser(name) for name in setup.config.writable_paths)
    return [setup.workspace, *(path.resolve() for path in extra)]


def _tariff(
    route: v.Route, config: Config, role: Role, loaded: loader.Loaded, home: Path
) -> prices.Tariff | None:
    providers.check_ready(route, config.providers)
    tariff = prices.find_tariff(route, config.providers, config.prices, home / "cache")
    users_cap = role.budget_usd is not None and loaded.origin("roles", role.role) != loader.BUILT_IN
    if tariff is None and (config.budget_usd is not None or users_cap):
        raise UsageError(
            f"a budget needs a price, and {route} has none; add it to config.yaml, in USD per "
            f"million tokens: prices: {{{route}: {{input: 1, output: 4}}}}"
        )
    return tariff


def _over(logged: v.Flags, given: v.Flags) -> v.Flags:
    chosen = {
        name: value for name, value in structs.asdict(given).items() if value not in (None, ())
    }
    allowed = dict.fromkeys(given.allow if NONE in given.allow else logged.allow + given.allow)
    return structs.replace(logged, **chosen | {"allow": tuple(n for n in allowed if n != NONE)})


def _with_flags(config: Config, flags: v.Flags, tools: Mapping[str, AnyTool]) -> Config:
    allowed: dict[str, v.Policy] = {}
    for name in flags.allow:
        loader.check_policy_name(name, tools, "--allow")
        allowed[name] = "auto"
    return structs.replace(
        config,
        gate_mode=flags.gate_mode or config.gate_mode,
        gate_policies=config.gate_policies | allowed,
        sandbox=flags.sandbox or config.sandbox,
        budget_usd=config.budget_usd if flags.budget_usd is None else flags.budget_usd,
    )


def _role(loaded: loader.Loaded, flags: v.Flags) -> Role:
    name = DEFAULT_ROLE if flags.role is None else flags.role
    if name not in loaded.roles:
        raise UsageError(f"unknown role `{name}`; {suggestion(name, loaded.roles)}")
    role = loaded.roles[name]
    if flags.workflow and (speaker := loaded.workflow(flags.workflow).speaker):
        prompt = "\n\n".join(filter(None, [role.system_prompt, speaker.instruction]))
        role = structs.replace(role, system_prompt=prompt)
    return structs.replace(role, max_steps=flags.max_steps or role.max_steps)


def _route(
    config: Config,
    role: Role,
    given: str | None,
    logged: v.Route | None,
    project: Path,
    origin: v.Origin | None,
) -> v.Route:
    # A template's script, like the config's, is relative to the project.
    base = project if origin and not logged else None
    configured = config.tiers.get(role.model_tier or "", config.model)
    if given is not None:
        route = providers.parse_route(given, config.providers, base)
    elif logged and logged.provider in (*config.providers, providers.SCRIPT):
        route = logged
    elif configured:
        route = providers.parse_route(configured, config.providers, project)
    else:
        raise NoModel(logged)
    own = config.settings_for(route)
    if origin:  # a child has its template's settings, and not the general ones
        limit, effort = origin.max_tokens, origin.reasoning_effort
        chosen = (limit or own.max_tokens, effort or own.reasoning_effort)
    else:
        limit, effort = config.max_tokens, config.reasoning_effort
        chosen = (own.max_tokens or limit, own.reasoning_effort or effort)
    return v.Route(
        route.provider,
        route.model,
        None if chosen[0] == "default" else chosen[0],
        None if chosen[1] == "default" else chosen[1],
    )

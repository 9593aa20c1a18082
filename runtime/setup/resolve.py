"""Resolves a session's settings from its options, its config and its log, before any is logged."""

from collections.abc import Mapping
from pathlib import Path

from msgspec import structs

from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError
from wakeline.runtime.config import loader, providers
from wakeline.runtime.config.roles import DEFAULT_ROLE, RUNNER, Role
from wakeline.runtime.config.schema import Config
from wakeline.runtime.config.yamlfile import suggestion
from wakeline.runtime.models.choice import OWN, ModelChoice
from wakeline.runtime.policy.tools import ToolPolicy
from wakeline.runtime.setup import inheritance
from wakeline.runtime.setup.options import Options
from wakeline.runtime.setup.settings import Setup
from wakeline.runtime.workspace.commands import SandboxSettings, provider_keys
from wakeline.runtime.workspace.location import Workspace
from wakeline.tools import registry
from wakeline.tools.contract import AnyTool
from wakeline.tools.system.files import workspace_of
from wakeline.tools.system.network.hosts import OpenHosts
from wakeline.tools.system.sandbox.program import Unavailable, find_program

NONE = "none"  # given to --allow, it withdraws what earlier flags allowed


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
    confinement = options.confinement
    loaded = options.config or loader.load(
        options.home, project, trusted=options.trust, tools=options.tools
    )
    flags = overlaid(logged_flags or v.Flags(), options.flags)
    config, role = _with_flags(loaded.config, flags, options.tools), _role(loaded, flags)
    if is_run:
        role, offline = RUNNER, v.Route(OWN, "workflow")
        if flags.budget_usd is None:
            config = structs.replace(config, budget_usd=config.budget_for_runs)
    elif role.runtime == "claude":
        offline = v.Route(OWN, "claude")
    if origin:
        config = inheritance.narrowed(config, origin)
        role = inheritance.with_persona(role, origin.persona)
        role = structs.replace(
            role, max_steps=min(role.max_steps, origin.max_steps or role.max_steps)
        )
    # A role lists installed tools among its programs, but they are not programs.
    installed = {name for name, tool in options.tools.items() if tool.group == registry.INSTALLED}
    role = structs.replace(role, tools=tuple(name for name in role.tools if name not in installed))
    route = offline or _route(config, role, options.model, logged_route, project, origin)
    model = ModelChoice(route, config, options.home, is_offline=offline is not None)
    if not offline:
        _check_model(model, role, loaded, options)
    in_worktree = worktree_of is not None or bool(origin and origin.in_worktree)
    place = Workspace(
        workspace, cwd, project, options.home, in_worktree, options.movable, confinement
    )
    sandbox = _sandbox(ToolPolicy(role, (), config, origin), workspace)
    sandbox = sandbox._replace(guarded=loaded.guarded_files(project))
    built_in = registry.built_in_names(options.tools)
    setup = Setup(place, model, sandbox, role, config, flags, loaded, origin, built_in)
    if confinement:
        from wakeline.runtime.setup import host_limits

        host_limits.check(setup)
    return setup


def _sandbox(policy: ToolPolicy, workspace: Path) -> SandboxSettings:
    """Bubblewrap is looked for only if the session can run a program."""
    config = policy.config
    settings = SandboxSettings(
        config.sandbox, config.writable_paths, config.hidden_paths, provider_keys(config)
    )
    can_run = any(policy.allows(registry.TOOLS[name]) for name in ("bash", "dispatch_worker"))
    if config.sandbox == "danger-full-access" or not (can_run or config.setup_command):
        return settings
    return confined(settings, config, policy.origin, workspace)


def confined(
    settings: SandboxSettings, config: Config, origin: v.Origin | None, workspace: Path
) -> SandboxSettings:
    """Add bubblewrap to the settings, or the reason why it cannot be used."""
    try:
        program = find_program(workspace)
    except Unavailable as error:
        return settings._replace(trouble=str(error))
    inherited = [bound.open_hosts for bound in origin.bounds] if origin else []
    return settings._replace(program=program, open_hosts=OpenHosts([config.network, *inherited]))


def _check_model(model: ModelChoice, role: Role, loaded: loader.Loaded, options: Options) -> None:
    route, config = model.route, model.config
    providers.check_ready(route, config.providers)
    shared = (budget.limit_usd for budget in options.budgets)
    limits = (config.budget_usd, loaded.written_budget(role.role), *shared)
    if any(limit is not None for limit in limits) and model.tariff is None:
        raise UsageError(
            f"a budget needs a price, and {route} has none; add it to config.yaml, in USD per "
            f"million tokens: prices: {{{route}: {{input: 1, output: 4}}}}"
        )


def overlaid(logged: v.Flags, given: v.Flags) -> v.Flags:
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
    if flags.coding and name == DEFAULT_ROLE:
        role = structs.replace(role, capabilities=("orchestrate", "memory"))
    if flags.workflow and (speaker := loaded.workflow(flags.workflow).speaker):
        role = inheritance.with_persona(role, speaker.instruction)
    if flags.role_budget_usd is not None:
        role = structs.replace(role, budget_usd=flags.role_budget_usd)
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

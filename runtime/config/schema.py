"""The shape of `config.yaml`. Secrets are never in it."""

from typing import Annotated, Final, Literal

from msgspec import Meta, field, structs

from wakeline.events.messages import Usage
from wakeline.events.vocabulary import Category, GateMode, Policy, Route, SandboxMode
from wakeline.runtime.config.hooks import HookGroup, Point
from wakeline.runtime.config.providers import Provider, WindowTokens
from wakeline.runtime.config.yamlfile import Section
from wakeline.tools.mcp.definition import McpServer
from wakeline.tools.workers import tool as workers

CATEGORIES: tuple[Category, ...] = ("push", "deploy", "execute", "network", "protected")
# A role treats a change of the user's git refs as `protected`, but only this policy allows one.
GIT_REFS: Final = "git_refs"
Dollars = Annotated[float, Meta(ge=0, le=1e9)]


Word = Annotated[str, Meta(min_length=1)]
Variable = Annotated[str, Meta(pattern=r"^[A-Za-z_]\w*$")]


class Price(Section, frozen=True, kw_only=True):
    """USD for a million tokens. Cached tokens cost the same as others unless they have a rate."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None
    cache_write_1h: Dollars | None = None  # twice `input` unless it is given
    web_searches: Dollars | None = None  # for a thousand
    # The token rates are multiplied by these, in the tiers that they name.
    service_tiers: dict[str, Dollars] = field(default_factory=dict)

    def of(self, usage: Usage, token_factor: float = 1) -> float:
        read = self.input if self.cache_read is None else self.cache_read
        write = self.input if self.cache_write is None else self.cache_write
        cached = usage.cache_read_tokens * read + usage.cache_write_tokens * write
        if usage.cache_write_1h_tokens:
            write_1h = 2 * self.input if self.cache_write_1h is None else self.cache_write_1h
            cached += usage.cache_write_1h_tokens * (write_1h - write)
        usd = (usage.input_tokens * self.input + usage.output_tokens * self.output + cached) / 1e6
        if usage.service_tier:
            usd *= self.service_tiers.get(usage.service_tier, 1)
        return usd * token_factor + usage.web_searches * (self.web_searches or 0) / 1000


class ToolFilter(Section, frozen=True, kw_only=True):
    """It can only narrow what the role has."""

    allow: tuple[str, ...] | None = None
    deny: tuple[str, ...] = ()


class Template(Section, frozen=True, kw_only=True):
    id: Word
    name: Word
    description: str
    provider: Word
    model: Word
    preset: Word | None = None  # a role
    persona: str | None = None
    reasoning_effort: Word | None = None
    max_tokens: Annotated[int, Meta(ge=1)] | None = None
    max_steps: Annotated[int, Meta(ge=1)] | None = None  # It can only lower the role's.
    tool_filter: ToolFilter = ToolFilter()


class ModelSettings(Section, frozen=True, kw_only=True):
    """Settings for one model, over the general ones. `default` leaves one to the provider."""

    reasoning_effort: Word | None = None
    max_tokens: Annotated[int, Meta(ge=1)] | Literal["default"] | None = None
    context_window: WindowTokens | None = None
    vision: bool | None = None  # whether it accepts images


class WorkerSettings(Section, frozen=True, kw_only=True):
    enabled: bool = False
    allow: Annotated[tuple[workers.Name, ...], Meta(min_length=1)] = workers.NAMES
    timeout_sec: Annotated[float, Meta(gt=0, le=3600)] = 900
    max_output_chars: Annotated[int, Meta(ge=200, le=50_000)] = 12_000
    test_command: str | None = None
    models: dict[workers.Name, Annotated[str, Meta(pattern=r"^[^-\s]\S*$")]] = field(
        default_factory=lambda: {"claude": "sonnet"}
    )
    backend_type: Literal["shell"] = "shell"  # the kind of terminal, of which there is one


class Tls(Section, frozen=True, kw_only=True):
    """Paths of PEM files. Without `ca`, the system's authorities count."""

    ca: Word | None = None
    cert: Word | None = None
    key: Word | None = None
    server_name: Word | None = None

    def __post_init__(self) -> None:
        if (self.cert is None) != (self.key is None):
            raise ValueError("a client certificate needs both `cert` and `key`")


class FleetSettings(Section, frozen=True, kw_only=True):
    address: Word = "127.0.0.1:7233"  # Temporal's
    namespace: Word = "default"
    queue: Word = "wakeline"
    database_url_env: Variable = "WAKELINE_DATABASE_URL"
    api_key_env: Variable | None = None
    tls: Tls | bool | None = None  # By default, it is on with an API key.
    allowed_urls: tuple[Word, ...] = ()  # of the repositories that a worker may clone
    heartbeat_timeout_sec: Annotated[float, Meta(ge=1, le=3600)] = 15


class Config(Section, frozen=True, kw_only=True):
    model: str | None = None
    tiers: dict[str, str] = field(default_factory=dict)
    reasoning_effort: Annotated[str, Meta(min_length=1)] | None = None
    max_tokens: Annotated[int, Meta(ge=1)] | None = None
    providers: dict[str, Provider] = field(default_factory=dict)
    models: dict[str, ModelSettings] = field(default_factory=dict)
    prices: dict[str, Price] = field(default_factory=dict)
    gate_mode: GateMode = "ask"
    gate_policies: dict[str, Policy] = field(default_factory=dict)
    sandbox: SandboxMode = "workspace-write"
    writable_paths: tuple[Annotated[str, Meta(pattern="^[^\0]+$")], ...] = ()
    hidden_paths: tuple[Annotated[str, Meta(pattern="^[^\0]+$")], ...] = ()
    network: tuple[str, ...] = ()
    expose_ports: tuple[Annotated[int, Meta(ge=1, le=65535)], ...] = ()
    adopt: tuple[Literal["claude"], ...] = ()
    snapshots: bool = True
    budget_usd: Dollars | None = None
    run_budget_usd: Dollars | None = None
    compact_at_tokens: Annotated[int, Meta(ge=1000)] | None = None
    setup_command: str | None = None
    test_command: str | None = None
    hooks: dict[Point, tuple[HookGroup, ...]] = field(default_factory=dict)
    unsandboxed_hooks: tuple[Annotated[str, Meta(pattern="^[/~][^\0]*$")], ...] = ()  # projects
    templates: tuple[Template, ...] = ()
    max_depth: Annotated[int, Meta(ge=0, le=20)] = 1
    max_active_subagents: Annotated[int, Meta(ge=1)] = 4
    workers: WorkerSettings = field(default_factory=WorkerSettings)
    mcp_servers: dict[str, McpServer] = field(default_factory=dict)
    fleet: FleetSettings = FleetSettings()

    @property
    def budget_for_runs(self) -> float | None:
        limits = (self.budget_usd, self.run_budget_usd)
        return min((limit for limit in limits if limit is not None), default=None)

    def settings_for(self, route: Route) -> ModelSettings:
        """The entry for the model, over the entry for `PROVIDER/*`."""
        entries = filter(None, map(self.models.get, (f"{route.provider}/*", str(route))))
        given = (item for entry in entries for item in structs.asdict(entry).items())
        return ModelSettings(**{key: value for key, value in given if value is not None})

"""A session's resolved settings, and the parts of the agent that are built from them.

Only the code that assembles a session sees a whole `Setup`. Each part gets the fields that it uses.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError
from wakeline.runtime.calls.context import CallServices, Factories
from wakeline.runtime.calls.toolset import Toolset
from wakeline.runtime.calls.values import AfterTool
from wakeline.runtime.config import providers
from wakeline.runtime.config.claude_rules import READ
from wakeline.runtime.config.loader import Loaded
from wakeline.runtime.config.roles import BUILT_IN, Role
from wakeline.runtime.config.saved_prefixes import SavedPrefixes
from wakeline.runtime.config.schema import Config
from wakeline.runtime.library.library import Library
from wakeline.runtime.library.privacy import Privacy
from wakeline.runtime.models.choice import ModelChoice
from wakeline.runtime.policy.gate import GatePolicy
from wakeline.runtime.policy.protection import Protection
from wakeline.runtime.policy.tools import Audience, ToolPolicy
from wakeline.runtime.session.log import Session
from wakeline.runtime.setup.options import Options
from wakeline.runtime.snapshots.recorder import Recorder
from wakeline.runtime.workspace.checkout import GitStatus
from wakeline.runtime.workspace.commands import Commands, SandboxSettings, output_folder
from wakeline.runtime.workspace.location import Workspace
from wakeline.tools.builtin import runs, subagents
from wakeline.tools.builtin.masking import FileMasking
from wakeline.tools.builtin.memory.notes import NoteStore
from wakeline.tools.builtin.skill import Skills
from wakeline.tools.builtin.web.guard import Guard
from wakeline.tools.provider import FixedTools
from wakeline.tools.system.files import Files
from wakeline.tools.system.hidden import HiddenPaths
from wakeline.tools.system.sandbox import secrets
from wakeline.tools.system.sandbox.repository import git_paths
from wakeline.tools.system.shell.hosts import ANY_HOST
from wakeline.tools.workers import tool as workers

if TYPE_CHECKING:
    from wakeline.runtime.setup.mcp import McpServers


@dataclass(frozen=True)
class Setup:
    workspace: Workspace
    model: ModelChoice
    sandbox: SandboxSettings
    role: Role
    config: Config  # with the flags and the ancestors' limits applied
    flags: v.Flags
    loaded: Loaded  # its children use this too, even if the files change
    origin: v.Origin | None  # if it is a child
    built_in_tools: tuple[str, ...]
    git_status: GitStatus | None = None  # if it was read for a session that starts at once

    @property
    def bounds(self) -> tuple[v.Bound, ...]:
        """The permissions of each ancestor, and last those of this session."""
        role, config = self.role, self.config
        own = v.Bound(
            role=role.role,
            lists_programs=role.programs is not None,
            approval_required=role.permissions.approval_required,
            network=role.permissions.network,
            protected=role.permissions.protected,
            gate_policies=config.gate_policies,
            gate_mode=config.gate_mode,
            sandbox=config.sandbox,
            programs=role.programs or (),
            open_hosts=config.network,
        )
        return (*(self.origin.bounds if self.origin else ()), own)

    @property
    def terms(self) -> v.Terms:
        """The event that records these settings."""
        config, model = self.config, self.model
        return v.Terms(
            self.flags,
            model.route,
            self.role.role,
            config.gate_mode,
            dict(config.gate_policies),
            self.sandbox.program is not None,
            config.budget_usd,
            str(self.workspace.root),
            model.dialect,
            config.test_command,
            model.window.tokens,
            model.wire,
            self.bounds[-1],
            config.hidden_paths,
            self.built_ins,
        )

    @cached_property
    def library(self) -> Library:
        protected = [glob for bound in self.bounds for glob in bound.protected]
        return Library(Privacy(self.workspace, self.loaded, protected))

    @cached_property
    def config_with_agents(self) -> Config:
        """Its `templates` also have those that are made from Claude Code's agent files.

        Such a file needs no trust, so it must not give a narrow role the means to delegate.
        """
        config, library, role = self.config, self.library, self.role
        is_wide = "bash" in role.tools or "orchestrate" in role.capabilities
        if not (is_wide or config.templates):
            return config
        taken = {template.id for template in config.templates}
        if not (agents := [a for a in library.contents.agents.values() if a.name not in taken]):
            return config
        from wakeline.runtime.library import templates

        parent = templates.Parent(self.role.role, self.model.route, self.origin)
        made = [templates.of(agent, library.skills, config, parent) for agent in agents]
        return structs.replace(config, templates=(*config.templates, *made))

    @property
    def saved_prefixes(self) -> SavedPrefixes:
        return SavedPrefixes(self.workspace.home, self.workspace.project)

    @property
    def built_ins(self) -> v.BuiltIns:
        prompt = self.loaded.roles.get(self.role.role, self.role).system_prompt
        role = next((name for name, r in BUILT_IN.items() if r.system_prompt == prompt), None)
        allowed, written = allowed_workers(self.role, self.config), self.loaded.workflows.values()
        has_only_files = self.config_with_agents.templates and not self.config.templates
        delegating = (tool.name for tool in subagents.TOOLS if tool.group in subagents.GROUPS)
        return v.BuiltIns(
            tools=self.built_in_tools,
            prompt_role=role,
            prompt_length=len(prompt) if role else 0,
            allowed_workers={name: name in allowed for name in workers.NAMES},
            user_workflows={w.workflow: w.description for w in written if not w.speaker},
            for_agent_files=tuple(delegating) if has_only_files else (),
        )

    def summary_models(self) -> Iterator[ModelChoice]:
        """The cheap tier, the strong tier and the session's model, if a budget can count them."""
        config, own, routes = self.config, self.model.route, []
        for text in filter(None, map(config.tiers.get, ("cheap", "strong"))):
            with suppress(UsageError):
                routes.append(providers.parse_route(text, config.providers, self.workspace.project))
        for route in dict.fromkeys([*routes, v.Route(own.provider, own.model)]):
            choice = ModelChoice(route, config, self.workspace.home)
            if choice.tariff or config.budget_usd is None:
                yield choice

    def toolset(
        self, options: Options, at_terminal: bool = False, servers: "McpServers | None" = None
    ) -> Toolset:
        """The first provider has the built-in tools and the user's Python functions."""
        written = self.loaded.roles.get(self.role.role, self.role)
        audience = Audience()
        if written.tools or written.capabilities:  # A role without tools may need a plain request.
            is_attended = at_terminal or bool(self.flags.conversation)
            audience = Audience(is_attended, at_terminal and options.stays_open)
        policy = ToolPolicy(
            self.role, written.tools, self.config_with_agents, self.origin, audience
        )
        tools = {name: tool for name, tool in options.tools.items() if policy.allows(tool)}
        if workers.DISPATCH.name in tools:
            allowed = allowed_workers(self.role, self.config)
            tools[workers.DISPATCH.name] = workers.for_session(allowed, self.workspace.root)
        if runs.start_workflow.name in tools:
            known = self.loaded.all_workflows().values()
            described = {w.workflow: w.description for w in known if not w.speaker}
            tools[runs.start_workflow.name] = runs.starting(described)
        supplied = [FixedTools(tools.values()), *(new() for new in options.providers)]
        if servers:
            supplied.append(servers.tools_for(policy, self.model.window.tokens))
        return Toolset(supplied, policy)

    def mcp_servers(self, options: Options, notify: Callable[[str], None]) -> "McpServers | None":
        """A session without servers imports nothing of the client."""
        if options.started_servers and options.started_servers.root == self.workspace.root:
            return options.started_servers
        if not (options.mcp_servers or any(one.servers for one in self.loaded.active_sources)):
            return None
        from wakeline.runtime.setup.mcp import McpServers

        return McpServers(self.loaded, self.workspace, notify, options.mcp_servers)

    def commands(self, session: Session, keeps: bool) -> Commands:
        """With `keeps`, the commands share one sandbox."""
        protection = self._protection_by_all(self._protection(session))
        is_secret = replace(protection, logins=()).is_secret
        is_online = keeps and all(ANY_HOST in bound.network for bound in self.bounds)
        sandbox = self.sandbox._replace(shown=self.library.outside_folders())
        return Commands(
            session, self.workspace, sandbox, is_secret, keeps=keeps, is_online=is_online
        )

    def call_services(
        self,
        session: Session,
        tools: Toolset,
        commands: Commands,
        recorder: Recorder,
        on_touch: Callable[[Path], None] = lambda _: None,
        after_tool: AfterTool | None = None,
        factories: Factories | None = None,
    ) -> CallServices:
        place, config, bounds = self.workspace, self.config, self.bounds
        protection = replace(
            self._protection(session), tmp=commands.tmp.folder if commands.tmp else None
        )
        policy = self.gate_policy(protection)
        hides = self._protection_by_all(protection).hides_from_search
        is_hidden = protection.hidden.covers if config.hidden_paths else None
        files = Files(place.cwd, on_touch, hides, commands.tmp, is_hidden)
        masking = FileMasking(commands.secrets, files)
        rules = self.loaded.claude_rules
        restricted = [rule.pattern for rule in rules if rule.tool == "WebFetch" and rule.pattern]
        usual: Factories = {
            FileMasking: lambda: masking,
            Skills: lambda: self.library,
            NoteStore: lambda: NoteStore(place.home, place.lasting_project),
            Guard: lambda: Guard([bound.network for bound in bounds], restricted=restricted),
        }
        factories = {**usual, **(factories or {})}
        saved = self.saved_prefixes
        return CallServices(
            session, tools, policy, place, files, commands, factories, after_tool, recorder, saved
        )

    def gate_policy(self, protection: Protection) -> GatePolicy:
        config = self.config
        return GatePolicy(
            self.role,
            config.gate_mode,
            config.gate_policies,
            config.sandbox,
            sandboxed=self.sandbox.program is not None,
            in_worktree=self.workspace.in_worktree,
            protection=protection,
            open_hosts=self.sandbox.open_hosts,
            claude_rules=self.loaded.claude_rules,
        ).under(self.bounds[:-1])

    def _protection_by_all(self, own: Protection) -> Protection:
        """Add what the session's ancestors protect."""
        return replace(own, globs=[glob for bound in self.bounds for glob in bound.protected])

    def _protection(self, session: Session) -> Protection:
        root, confinement = self.workspace.root, self.workspace.confinement
        logins = secrets.hidden_paths(os.environ, with_credentials=False)
        return Protection(
            root,
            self.workspace.home,
            output_folder(session),
            self.role.permissions.protected,
            control=[path.resolve() for path in git_paths(root).guarded],
            hidden=HiddenPaths(self.config.hidden_paths, self.workspace.roots),
            is_hosts=confinement.covers if confinement else lambda _: False,
            skill_folders=self.library.outside_folders,
            logins=[path for path in logins if root in path.parents],
            guarded=[root / name for name in self.sandbox.guarded],
            roots=[*self.workspace.roots, self.workspace.cwd],
            unreadable=[r for r in self.loaded.claude_rules if r.tool == READ and r.pattern],
        )


def allowed_workers(role: Role, config: Config) -> Sequence[str]:
    return ("claude",) if role.runtime == "claude" else config.workers.allow

"""Builds the agent of a session, or the runner of a workflow run, from its parts.

Workers and workflows are imported only when a session uses them, which keeps start-up short.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from wakeline.runtime.agent.compaction.compactor import Compactor
from wakeline.runtime.agent.compaction.fitter import ContextFitter
from wakeline.runtime.agent.compaction.window import ContextWindow
from wakeline.runtime.agent.prompt import PromptBuilder
from wakeline.runtime.agent.replies import Replies
from wakeline.runtime.agent.sender import Sender
from wakeline.runtime.agent.slash import CommandExpander
from wakeline.runtime.calls.approvals import Approvals
from wakeline.runtime.calls.context import Factories
from wakeline.runtime.calls.jobs import BackgroundJobs
from wakeline.runtime.calls.runner import CallRunner
from wakeline.runtime.calls.toolset import Toolset
from wakeline.runtime.calls.values import AfterTool
from wakeline.runtime.children.claude_runtime import ClaudeRuntime
from wakeline.runtime.children.manager import ChildManager
from wakeline.runtime.children.subagents import SubagentTools
from wakeline.runtime.hooks.base import Hooks
from wakeline.runtime.loop import Agent
from wakeline.runtime.models.base import Model
from wakeline.runtime.policy.limits import Limits
from wakeline.runtime.session.log import Session
from wakeline.runtime.setup.settings import Setup
from wakeline.runtime.snapshots.recorder import Recorder
from wakeline.runtime.workspace.commands import Commands
from wakeline.tools.builtin.asking import PlanSwitch
from wakeline.tools.builtin.jobs import Jobs
from wakeline.tools.builtin.runs import Runs
from wakeline.tools.builtin.subagents import Children
from wakeline.tools.slash import CommandSource
from wakeline.tools.workers.tool import Workers

if TYPE_CHECKING:
    from wakeline.runtime.workflows.runner import Runner


@dataclass(frozen=True)
class Assembly:
    """Holds the parts that last for as long as the session is open."""

    children: ChildManager
    tools: Toolset
    approvals: Approvals
    after_tool: AfterTool | None
    parent: Session | None
    recorder: Recorder
    commands: Commands
    jobs: BackgroundJobs
    stop_jobs: Callable[[str], Awaitable[None]]  # those of all sessions in the workspace
    plan: PlanSwitch
    hooks: Hooks

    def agent(self, setup: Setup, model: Model, limits: Limits) -> Agent:
        session, config, route = self.children.session, setup.config, setup.model.route
        prompt = PromptBuilder(
            session,
            setup.role,
            route,
            self.tools,
            setup.workspace,
            setup.sandbox,
            config.test_command,
            setup.git_status,
            library=setup.library,
        )
        touch, factories = prompt.instructions.touch, self._factories(setup, limits)
        services = setup.call_services(
            session, self.tools, self.commands, self.recorder, touch, self.after_tool, factories
        )
        prompt.gate_policy = services.policy
        if setup.role.runtime == "claude":  # Claude Code keeps its own history short
            model, context = ClaudeRuntime(session), None
        else:
            is_chat = bool(setup.flags.conversation and not setup.flags.coding)
            window = ContextWindow(session, model, route, setup.model.window)
            compactor = Compactor(session, setup.summary_models, limits, not is_chat)
            threshold, max_reply = config.compact_at_tokens, route.max_tokens or 0
            context = ContextFitter(session, window, compactor, threshold, is_chat, max_reply)
        replies = Replies(Sender(session, setup.model, model, limits))
        calls = CallRunner(services, self.approvals, self.hooks)
        slash = CommandExpander(services, self.command_sources(setup))
        return Agent(
            session, prompt, replies, calls, limits, self.recorder, context, slash, self.hooks
        )

    def command_sources(self, setup: Setup) -> list[CommandSource]:
        """A model writes a child's prompts, so a child has no slash commands."""
        if setup.origin:
            return []
        return [setup.library, *(p for p in self.tools.providers if isinstance(p, CommandSource))]

    def runner(self, setup: Setup) -> "Runner":
        from wakeline.runtime.workflows.changeset import Changesets
        from wakeline.runtime.workflows.node_calls import NodeCalls
        from wakeline.runtime.workflows.nodes.gate import Gates
        from wakeline.runtime.workflows.runner import Runner

        session, config = self.children.session, setup.config
        calls = NodeCalls(session, setup, self.tools, self.approvals, self.commands, self.recorder)
        test_command = config.test_command or config.workers.test_command
        changesets = Changesets(session, setup.workspace, self.recorder)
        gates = Gates(session, setup.workspace, test_command, calls, changesets, self.stop_jobs)
        return Runner(self.children, calls, gates, changesets, setup.workspace, self.recorder)

    def _factories(self, setup: Setup, limits: Limits) -> Factories:
        def runs() -> Runs:
            from wakeline.runtime.workflows.tools import WorkflowTools

            return WorkflowTools(self.children)

        def workers() -> Workers:
            from wakeline.runtime.children.workers import WorkerTools

            session, place = self.children.session, setup.workspace
            return WorkerTools(
                session, place, setup.sandbox, setup.config, setup.role, limits, self.recorder
            )

        children = partial(SubagentTools, self.children, setup.config_with_agents, self.parent)
        lasting: Factories = {Jobs: lambda: self.jobs, PlanSwitch: lambda: self.plan}
        return {Children: children, Runs: runs, Workers: workers, **lasting}

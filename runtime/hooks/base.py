"""The moments at which a session consults its hooks. This class serves a session that has none."""

from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any, NamedTuple

from wakeline.events import vocabulary as v
from wakeline.events.position import OpenCall
from wakeline.runtime.policy.gate import Decision, GatePolicy
from wakeline.tools.contract import AnyTool, Needs

RULE_PREFIX = "hook:"  # of the rule that is logged with a call that a hook decided


class PromptBlocked(Exception):
    """A hook has dropped the prompt, and the turn has nothing else to answer."""

    @property
    def reason(self) -> v.EndReason:
        return v.EndReason(v.BLOCKED, v.Failure(str(self), "HOOK"))


class ToolUse(NamedTuple):
    open_call: OpenCall
    tool: AnyTool
    arguments: Any  # parsed
    needs: Needs


class Hooks:
    async def before_step(self) -> None:
        """Run `SessionStart` and `UserPromptSubmit`. Raises `PromptBlocked` or `LimitReached`."""

    def are_due(self, use: ToolUse) -> bool:
        """Whether a `PreToolUse` hook has yet to see the call."""
        return False

    async def before_call(self, use: ToolUse) -> None:
        """Run `PreToolUse`. The call must be judged again, and more hooks may be due after that."""

    def decide(self, open_call: OpenCall, decision: Decision, policy: GatePolicy) -> Decision:
        """Add what the hooks have said of a call to the gate's decision."""
        return decision

    async def after_call(self, use: ToolUse, result: v.ToolResult) -> None:
        """Run `PostToolUse` or `PostToolUseFailure`."""

    async def block_stop(self, reason: v.EndReason) -> bool:
        """Run `Stop` or `SubagentStop` if the turn completed. Return whether it must continue."""
        return False

    def while_asking(self, question: v.ApprovalAsked) -> AbstractAsyncContextManager[None]:
        """Run `Notification` alongside the block, which ends only when the hooks have."""
        return nullcontext()

    def while_idle(self) -> AbstractAsyncContextManager[None]:
        """Run `Notification` if the block lasts long."""
        return nullcontext()

    async def aclose(self) -> None:
        """End what is still running."""


NO_HOOKS = Hooks()

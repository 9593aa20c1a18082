"""Runs the calls of a step. Each is on disk before it runs, and each gets exactly one result.

Calls run in the order in which the model made them, except that neighbours that only read, or
that delegate, run together. Nothing that a tool does wrong ends the session: the model gets an
error result.
"""

import asyncio
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from wakeline.events import vocabulary as v
from wakeline.events.errors import LogWriteError, WakelineError
from wakeline.events.position import OpenCall
from wakeline.runtime.calls import values
from wakeline.runtime.calls.approvals import Approvals, refusal_for
from wakeline.runtime.calls.context import CallContext, CallServices
from wakeline.runtime.policy import gate
from wakeline.runtime.policy.gate import Decision
from wakeline.runtime.session import results
from wakeline.runtime.session.tree import Parked
from wakeline.runtime.workspace.location import WorkspaceGone
from wakeline.tools.contract import AnyTool, Interrupted, ToolError


class Judged(NamedTuple):
    """A call with the gate's decision on it."""

    open_call: OpenCall
    decision: Decision
    tool: AnyTool | None = None  # None if the call makes no sense; the decision says why
    arguments: Any = None

    @property
    def batch_key(self) -> str | None:
        """Neighbouring calls with the same key run at the same time. None runs alone."""
        if self.tool is None:
            return None
        if self.tool.concurrent(self.arguments):
            return self.tool.name
        unasked = not (self.decision.asks or self.open_call.is_held)
        return "read" if unasked and self.tool.effect == "read" else None

    @property
    def is_undecided(self) -> bool:
        call = self.open_call
        return call.answer is None and (
            call.is_held or (call.seq is None and self.decision.verdict == "ask")
        )


class CallRunner:
    def __init__(self, services: CallServices, approvals: Approvals) -> None:
        self._services = services
        self._session = services.session
        self._files = services.files
        self._approvals = approvals

    async def run_all(self) -> None:
        """Raises `Parked` if it has to leave a question open."""
        calls = self._session.position.calls
        while calls:
            # Judged only now, since an earlier call may have changed what a path leads to.
            first, *later = calls.values()
            judged = self.judge(first)
            self._approvals.log_call(first, judged.decision)
            if first.question and not first.answer:
                await self._ask(judged, later)
                continue
            batch = [judged]
            if batch_key := judged.batch_key:
                batch += takewhile(
                    lambda other: other.batch_key == batch_key, map(self.judge, later)
                )
            undecided = next((other for other in batch if other.is_undecided), None)
            if undecided and self._approvals.asks_in_person:  # first, so that they can go together
                self._approvals.log_call(undecided.open_call, undecided.decision)
                await self._ask(undecided, [])
                continue
            await self._run_together(list(takewhile(lambda one: not one.is_undecided, batch)))
            if calls:  # a tool may never yield, and a cancellation has to get in before the next
                await asyncio.sleep(0.001)

    async def run_one(self, open_call: OpenCall) -> None:
        """Run one call, for a workflow run whose branches make their calls independently."""
        judged = self.judge(open_call)
        self._approvals.log_call(open_call, judged.decision)
        if open_call.question and not open_call.answer:
            await self._ask(judged, [])
        await self._run_together([self.judge(open_call)])

    def judge(self, open_call: OpenCall) -> Judged:
        call = open_call.call
        try:
            tools = self._services.tools.offered(self._session.state)
            tool = tools.get(call.name)
            if tool is None:
                offered = ", ".join(tools) or "none"
                raise ToolError(f"There is no tool `{call.name}`; you have: {offered}.")
            arguments = tool.parse(call.arguments)
            if open_call.child:  # it passed the gate before it was parked or cut short
                return Judged(open_call, Decision("allow", "resumed"), tool, arguments)
            needs = tool.needs(arguments, self._files)
            decision = gate.decide(self._services.policy, tool, needs)
            return Judged(open_call, decision, tool, arguments)
        except Exception as error:
            return Judged(open_call, Decision("refuse", "invalid", self._describe(error)))

    async def _ask(self, judged: Judged, later: list[OpenCall]) -> None:
        if not self._approvals.asks_in_person:  # so that one visit to the inbox can settle the step
            for other in map(self.judge, later):
                if other.decision.verdict == "ask":
                    self._approvals.log_call(other.open_call, other.decision)
        if judged.open_call.answer is None:
            await self._approvals.wait(judged.open_call, lambda: self._preview(judged))

    def _preview(self, judged: Judged) -> str:
        if judged.tool and judged.tool.preview:
            with suppress(ToolError, OSError):
                return judged.tool.preview(judged.arguments, self._files)
        return judged.open_call.call.arguments

    async def _run_together(self, batch: list[Judged]) -> None:
        try:
            self._services.workspace.check()
        except WorkspaceGone as gone:
            for judged in batch:
                self._approvals.log_call(judged.open_call, judged.decision)
                self._fail(judged.open_call, f"This call never started: {gone}", v.NOT_STARTED)
            raise
        running = [judged for judged in batch if self._admit(judged)]
        if not running:
            return
        self._session.commit()
        if len(running) == 1:
            await self._run(running[0])
            return
        for error in await asyncio.gather(*map(self._run, running), return_exceptions=True):
            if error:
                raise error

    def _admit(self, judged: Judged) -> bool:
        """Log that a call starts, or log its refusal. Returns whether it is to run."""
        open_call = judged.open_call
        self._approvals.log_call(open_call, judged.decision)
        if judged.tool is None:
            self._fail(open_call, judged.decision.reason, v.FAILED)
        elif refusal := refusal_for(open_call, judged.decision):
            self._fail(open_call, refusal, v.REFUSED)
        else:
            if open_call.is_held:
                self._session.append(v.CallStarted(open_call.call.id))
            return True
        return False

    async def _run(self, judged: Judged) -> None:
        session, (open_call, decision, tool, arguments) = self._session, judged
        assert tool is not None and open_call.seq is not None
        context = CallContext(self._services, open_call, decision.access)
        try:
            value = await tool.run(arguments, context)
            call, hook = open_call.call, self._services.after_tool
            text, meta = await values.store(tool, call, value, hook, context)
            if problem := meta.get("renderError"):
                session.notify(f"the renderer of `{call.name}` raised {problem}")
            result = results.success(session.position, call, text, meta, context.images)
            session.append(result, sources=(open_call.seq,))
        except Interrupted as interrupted:
            self._fail(open_call, str(interrupted), v.CANCELLED)
            raise asyncio.CancelledError from None
        except asyncio.CancelledError:
            if open_call.child and session.is_suspending:
                raise
            text = "Cancelled while it ran; it may have taken effect in part."
            if output := context.output and context.output.text():
                text += f" Its output so far:\n{output}"
            self._fail(open_call, text, v.CANCELLED)
            raise
        except (LogWriteError, Parked):
            raise
        except Exception as error:
            self._fail(open_call, context.clipper().clip(self._describe(error)), v.FAILED)

    def _fail(self, open_call: OpenCall, text: str, error: v.ToolFailure) -> None:
        assert open_call.seq is not None
        result = results.failure(self._session.position, open_call.call, text, error)
        self._session.append(result, sources=(open_call.seq,))

    def _describe(self, error: Exception) -> str:
        if isinstance(error, ToolError | WakelineError):
            return str(error)
        if isinstance(error, OSError) and isinstance(error.filename, str | Path):
            return f"{error.strerror}: {self._files.display(error.filename)}"
        return f"The tool failed: {type(error).__name__}: {error}"

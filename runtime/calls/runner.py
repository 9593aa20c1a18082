"""Runs the calls of a step. Each is on disk before it runs, and each gets exactly one result.

Calls run in the order in which the model made them, except that neighbours that only read, or
that delegate, run together. Nothing that a tool does wrong ends the session: the model gets an
error result.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from wakeline.events import vocabulary as v
from wakeline.events.errors import LogWriteError, WakelineError
from wakeline.events.position import OpenCall
from wakeline.projections.approvals import Kind, kind_of
from wakeline.runtime.calls import values
from wakeline.runtime.calls.approvals import Approvals, refusal_for
from wakeline.runtime.calls.context import CallContext, CallServices
from wakeline.runtime.hooks.base import NO_HOOKS, Hooks, ToolUse
from wakeline.runtime.policy import planning
from wakeline.runtime.policy.gate import Decision
from wakeline.runtime.session import results
from wakeline.runtime.session.tree import Parked
from wakeline.runtime.workspace import relocation
from wakeline.runtime.workspace.location import WorkspaceGone
from wakeline.tools.contract import AnyTool, Interrupted, Needs, ToolError


class Judged(NamedTuple):
    """A call with the gate's decision on it."""

    open_call: OpenCall
    decision: Decision
    tool: AnyTool | None = None  # None if the call makes no sense; the decision says why
    arguments: Any = None
    needs: Needs = Needs()

    @property
    def use(self) -> ToolUse:
        assert self.tool is not None
        return ToolUse(self.open_call, self.tool, self.arguments, self.needs)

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
    def may_write(self) -> bool:
        """Whether it is going to run, and could change the workspace's files."""
        if self.tool is None or refusal_for(self.open_call, self.decision):
            return False
        if command := self.needs.command:
            return not command.only_reads
        return bool(self.needs.writes) or self.tool.writes_anywhere

    @property
    def is_undecided(self) -> bool:
        call = self.open_call
        return call.answer is None and (
            call.is_held or (call.seq is None and self.decision.verdict == "ask")
        )


class CallRunner:
    def __init__(
        self, services: CallServices, approvals: Approvals, hooks: Hooks = NO_HOOKS
    ) -> None:
        self.services = services
        self._session = services.session
        self._files = services.files
        self._approvals = approvals
        self._recorder = services.recorder
        self._hooks = hooks
        self._moved = set(self._session.position.calls if services.workspace.movable else ())

    async def run_all(self) -> None:
        """Raises `Parked` if it has to leave a question open."""
        await self.services.commands.check()
        calls, has_just_written = self._session.position.calls, False
        if any(one.call.name not in self.services.tools.allowed() for one in calls.values()):
            await self.services.tools.update(is_needed=True)  # Its provider may still be starting.
        while calls:
            # Judged only now, since an earlier call may have changed what a path leads to.
            first, *later = calls.values()
            judged = self.judge(first)
            if await self._ran_hooks([judged]):
                continue
            self._log_question(judged)
            if first.question and not first.answer:
                await self._ask(judged, later)
                has_just_written = False
                continue
            batch = [judged]
            if batch_key := judged.batch_key:
                batch += takewhile(
                    lambda other: other.batch_key == batch_key, map(self.judge, later)
                )
            if await self._ran_hooks(batch[1:]):
                continue
            undecided = next((other for other in batch if other.is_undecided), None)
            if undecided and self._approvals.asks_in_person:  # first, so that they can go together
                self._approvals.log_call(undecided.open_call, undecided.decision)
                await self._ask(undecided, [])
                has_just_written = False
                continue
            batch = list(takewhile(lambda one: not one.is_undecided, batch))
            await self._run_together(batch, has_just_written)
            has_just_written = judged.may_write
            # A tool may never yield, and a cancellation has to get in before the next.
            await asyncio.sleep(0.001 if calls else 0)

    async def run_one(self, open_call: OpenCall, preview: Callable[[], str] | None = None) -> None:
        """Run one call, for a workflow run whose branches make their calls independently.

        `preview` takes the place of the tool's own, for a person who is asked at the terminal.
        """
        while open_call.call.id in self._session.position.calls:
            judged = self.judge(open_call)
            self._log_question(judged)
            if open_call.question and not open_call.answer:
                await self._ask(judged, [], preview)
            await self._run_together([self.judge(open_call)])

    def judge(self, open_call: OpenCall) -> Judged:
        call = open_call.call
        try:
            tools = self.services.tools.accepted(self._session.state)
            tool = tools.get(call.name)
            if tool is None:
                offered = ", ".join(n for n, one in tools.items() if not one.deferred) or "none"
                raise ToolError(f"There is no tool `{call.name}`; you have: {offered}.")
            given, root = call.arguments, self.services.workspace.root
            if call.id in self._moved:
                given = relocation.with_new_paths(given, self._session, root)
            arguments = tool.parse(given)
            if open_call.child:  # it passed the gate before it was parked or cut short
                return Judged(open_call, Decision("allow", "resumed"), tool, arguments)
            needs = tool.needs(arguments, self._files)
            policy = self.services.policy
            policy = policy.with_jobs() if self._session.state.jobs.open else policy
            if needs.command:
                policy = policy.with_saved(self.services.saved_prefixes.read().rules)
            decide = planning.decide if self.is_planning(open_call) else planning.decide_outside
            decision = self._hooks.decide(open_call, decide(policy, tool, needs), policy)
            return Judged(open_call, decision, tool, arguments, needs)
        except Exception as error:
            return Judged(open_call, Decision("refuse", "invalid", self._describe(error)))

    def is_planning(self, open_call: OpenCall) -> bool:
        """An approved plan still needs its result if a kill came just after the mode ended."""
        is_approved = bool(open_call.answer and open_call.answer.allowed)
        return self._session.state.plan.active or (is_approved and _kind_asked(open_call) == "plan")

    def _needs_hooks(self, judged: Judged) -> bool:
        """No hook sees a call that the gate refuses, so none can rewrite its way past that."""
        return judged.decision.verdict != "refuse" and self._hooks.are_due(judged.use)

    async def _ran_hooks(self, batch: list[Judged]) -> bool:
        """Run the hooks of the first call that needs any. Then all must be judged again."""
        if due := next(filter(self._needs_hooks, batch), None):
            await self._hooks.before_call(due.use)
        return due is not None

    def _log_question(self, judged: Judged) -> None:
        """A call that need not ask is logged later, after the snapshot that precedes it."""
        if judged.decision.asks or judged.open_call.question:
            self._approvals.log_call(judged.open_call, judged.decision)

    async def _ask(
        self, judged: Judged, later: list[OpenCall], preview: Callable[[], str] | None = None
    ) -> None:
        if not self._approvals.asks_in_person:  # so that one visit to the inbox can settle the step
            for other in map(self.judge, later):
                # A hook must see the files as the earlier calls leave them, so its call waits.
                if other.decision.verdict == "ask" and not self._needs_hooks(other):
                    self._approvals.log_call(other.open_call, other.decision)
        if judged.open_call.answer is None:
            await self._approvals.wait(
                judged.open_call,
                preview or (lambda: self._preview(judged)),
                lambda: self.judge(judged.open_call).decision,
            )

    def _preview(self, judged: Judged) -> str:
        if judged.tool and judged.tool.preview:
            with suppress(ToolError, OSError):
                return judged.tool.preview(judged.arguments, self._files)
        return judged.open_call.call.arguments

    async def _run_together(self, batch: list[Judged], has_just_written: bool = False) -> None:
        if writers := [judged for judged in batch if judged.may_write]:
            names = [name for judged in writers for name in self._names(judged)]
            # An ignored file that is renamed comes into view, and an undo has to move it back.
            moved = (p for one in writers if one.needs.command for p in one.needs.command.moved)
            names += self._inside(Path(path) for path in moved if os.path.isfile(path))
            was_planning = self._session.state.plan.active
            await self._recorder.before_call(self._session, names, has_just_written)
            if self._session.state.plan.active != was_planning:
                return  # The calls stay open, and the caller judges them again.
            # A path may lead elsewhere by now.
            batch = [self.judge(one.open_call) if one.needs.writes else one for one in batch]
            if any(one.is_undecided or self._needs_hooks(one) for one in batch):
                return  # The caller asks first.
        try:
            self.services.workspace.check()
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
            # A call that only delivers a person's answer stays held, so a resume can repeat it.
            if open_call.is_held and not _kind_asked(open_call):
                self._session.append(v.CallStarted(open_call.call.id))
            return True
        return False

    async def _run(self, judged: Judged) -> None:
        session, (open_call, decision, tool, arguments, needs) = self._session, judged
        assert tool is not None and open_call.seq is not None
        context = CallContext(self.services, open_call, decision.access, needs)
        try:
            async with self._recording(judged, context):
                value = await tool.run(arguments, context)
            call, hook = open_call.call, self.services.after_tool
            text, meta = await values.store(tool, call, value, hook, context)
            if problem := meta.get("renderError"):
                session.notify(f"the renderer of `{call.name}` raised {problem}")
            meta |= context.freshness.meta
            images = () if meta.get("replaced") else context.images  # They are part of the value.
            result = results.success(session.position, call, text, meta, images)
            session.append(result, sources=(open_call.seq,))
        except Interrupted as interrupted:
            self._fail(open_call, str(interrupted), v.CANCELLED, context)
            raise asyncio.CancelledError from None
        except asyncio.CancelledError:
            if open_call.child and session.is_suspending:
                raise
            text = "Cancelled while it ran; it may have taken effect in part."
            if output := context.output and context.output.text():
                text += f" Its output so far:\n{output}"
            self._fail(open_call, text, v.CANCELLED, context)
            raise
        except (LogWriteError, Parked):
            raise
        except Exception as error:
            text = context.clipper().clip(self._describe(error))
            result = self._fail(open_call, text, v.FAILED, context)
        await self._hooks.after_call(judged.use, result)

    @asynccontextmanager
    async def _recording(self, judged: Judged, context: CallContext) -> AsyncIterator[None]:
        call, command = judged.open_call.call, judged.needs.command
        if command:
            context.freshness.saw_printed(command)
        if not judged.may_write:
            yield
        elif judged.tool and not judged.tool.writes_anywhere:
            names = self._names(judged)
            async with self._recorder.during_call(self._session, call.id, names):
                yield
        else:
            async with self._recorder.during_call(self._session, call.id, None):
                with context.freshness.around_command(command.written if command else ()):
                    yield

    def _names(self, judged: Judged) -> list[str]:
        """Return the files that a file tool writes. A tool that may write any file has none."""
        if judged.tool is None or judged.tool.writes_anywhere:
            return []
        return self._inside(judged.needs.writes)

    def _inside(self, paths: Iterable[Path]) -> list[str]:
        root = self._recorder.root
        return [str(path.relative_to(root)) for path in paths if root in path.parents]

    def _fail(
        self,
        open_call: OpenCall,
        text: str,
        error: v.ToolFailure,
        context: CallContext | None = None,
    ) -> v.ToolResult:
        assert open_call.seq is not None
        meta = context.freshness.meta if context else None
        result = results.failure(self._session.position, open_call.call, text, error, meta)
        self._session.append(result, sources=(open_call.seq,))
        return result

    def _describe(self, error: Exception) -> str:
        if isinstance(error, ToolError | WakelineError):
            return str(error)
        if isinstance(error, OSError) and isinstance(error.filename, str | Path):
            return f"{error.strerror}: {self._files.display(error.filename)}"
        return f"The tool failed: {type(error).__name__}: {error}"


def _kind_asked(open_call: OpenCall) -> Kind | None:
    return kind_of(open_call.question) if open_call.question else None

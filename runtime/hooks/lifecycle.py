"""Decides which hooks run at each moment of a session, what they are given, and what follows.

What a hook has answered is read from the log. So it holds after a park or a crash, and the hook
does not run again.
"""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from msgspec.structs import replace

from wakeline.events import vocabulary as v
from wakeline.events.messages import Call
from wakeline.events.position import OpenCall
from wakeline.projections.approvals import kind_of
from wakeline.projections.family import SUBAGENT, TASK
from wakeline.projections.inbox import MENTION
from wakeline.runtime.hooks import claude_tools, decisions
from wakeline.runtime.hooks.base import Hooks, PromptBlocked, ToolUse
from wakeline.runtime.hooks.definitions import Hook
from wakeline.runtime.hooks.executor import Conclude, Executor, Run, clip
from wakeline.runtime.hooks.process import Launcher
from wakeline.runtime.policy import claude_matching
from wakeline.runtime.policy.gate import Decision, GatePolicy
from wakeline.runtime.policy.limits import LimitReached
from wakeline.runtime.session.log import Session
from wakeline.runtime.snapshots.recorder import Recorder
from wakeline.runtime.workspace.location import Workspace

MAX_BLOCKED_STOPS = 8  # in one turn
IDLE_SECONDS = 60.0
_PRE, _PROMPT = "PreToolUse", "UserPromptSubmit"
_QUEUES: tuple[v.Queue, ...] = ("next-turn", "next-step")  # The first is read only as a turn opens.


class SessionHooks(Hooks):
    def __init__(
        self,
        hooks: Sequence[Hook],
        session: Session,
        workspace: Workspace,
        launcher: Launcher,
        recorder: Recorder,
    ) -> None:
        self._hooks = hooks
        self._session = session
        self._runs = session.state.hooks
        self._workspace = workspace
        self._launcher = launcher
        self._executor = Executor(session, workspace, launcher, recorder)
        origin = session.state.family.origin
        self._is_task = origin is not None and origin.kind == TASK
        self._subagent = origin if origin and origin.kind == SUBAGENT else None
        self._has_started = False  # under this host

    async def before_step(self) -> None:
        if not self._has_started:  # A new worktree exists only now.
            self._launcher.note_scripts(self._hooks)
        self._check_halt()
        if source := self._start_source():
            await self._run("SessionStart", source, [source], {"source": source})
            self._check_halt()
        self._has_started = True
        await self._check_prompts()

    def are_due(self, use: ToolUse) -> bool:
        return bool(self._due_before(use))

    async def before_call(self, use: ToolUse) -> None:
        if hooks := self._due_before(use):
            call, fields = use.open_call.call, self._about(use)
            conclude = partial(_conclude_call, use, fields["tool_input"])
            await self._execute(hooks, call.id, fields, conclude)

    def decide(self, open_call: OpenCall, decision: Decision, policy: GatePolicy) -> Decision:
        if self._runs.halt and not open_call.may_have_run:
            return decisions.refuse(self._runs.halt)
        return decisions.combine(decision, self._runs.results(_PRE, open_call.call.id), policy)

    async def after_call(self, use: ToolUse, result: v.ToolResult) -> None:
        call = use.open_call.call
        error = claude_tools.failure(call.name, result)
        hooks = self._due_for("PostToolUse" if error is None else "PostToolUseFailure", use)
        if not hooks:
            return
        fields = self._about(use)
        if error is None:
            response = claude_tools.tool_response(call.name, fields["tool_input"], result)
            fields["tool_response"] = response
        else:
            fields |= {"error": error, "is_interrupt": False}
        await self._execute(hooks, call.id, fields, partial(_tell, about=call))

    async def block_stop(self, reason: v.EndReason) -> bool:
        session, runs = self._session, self._runs
        if runs.halt or reason.kind != "completed":
            return False
        point, subject = "SubagentStop" if self._subagent else "Stop", str(session.position.step)
        may_block = len(runs.blocked_stops) < MAX_BLOCKED_STOPS
        fields = {
            "stop_hook_active": bool(runs.blocked_stops),
            "last_assistant_message": session.state.activity.answer or "",
        }
        if self._subagent:
            fields["agent_transcript_path"] = str(session.path)

        def conclude(done: Sequence[Run]) -> list[v.HookResult]:
            said = {run.answer.decision for run in done}
            continues = may_block and "block" in said and "stop" not in said
            return _tell(done) if continues else [run.result for run in done]

        names = [self._subagent.template or ""] if self._subagent else []
        await self._run(point, subject, names, fields, conclude)
        is_blocked = subject in runs.blocked_stops and not runs.halt
        if is_blocked and not may_block:
            session.notify(
                f"{point} hooks have blocked {MAX_BLOCKED_STOPS} times, so the turn ends"
            )
        # A message that came while the hooks ran belongs to this turn, as one before them does.
        is_over = runs.halt or session.state.turn.finished
        has_mail = bool(session.state.inbox.waiting("next-step"))
        return (is_blocked and may_block) or (has_mail and not is_over)

    @asynccontextmanager
    async def while_asking(self, question: v.ApprovalAsked) -> AsyncIterator[None]:
        tool = claude_tools.names(question.tool_name)[0]
        wanted = "your answer" if kind_of(question) else f"your permission to use {tool}"
        task = asyncio.create_task(
            self._notify("permission_prompt", question.id, f"needs {wanted}")
        )
        try:
            yield
            await task
        finally:
            await _end(task)

    @asynccontextmanager
    async def while_idle(self) -> AsyncIterator[None]:
        async def notify_later() -> None:
            await asyncio.sleep(IDLE_SECONDS)
            if (turn := self._session.position.turn) and not self._session.position.in_turn:
                await self._notify("idle_prompt", f"idle:{turn}", "is waiting for your input")

        task = asyncio.create_task(notify_later())
        try:
            yield
        finally:
            await _end(task)

    async def aclose(self) -> None:
        await self._launcher.aclose()

    def _check_halt(self) -> None:
        if halt := self._runs.halt:
            raise LimitReached(f"a {halt.point} hook stopped it: {halt.reason or halt.command}")

    def _start_source(self) -> str | None:
        """A step that continues after a park is no new start."""
        at, state = self._session.position, self._session.state
        if self._subagent:
            return None
        if self._has_started or at.step:
            return "compact" if self._runs.is_compacted else None
        return "resume" if state.activity.steps else "fork" if at.inherited else "startup"

    async def _check_prompts(self) -> None:
        """A prompt may arrive while a hook runs, so the queues are read anew after each."""
        session, checked, refusal = self._session, set[str](), None
        queues = _QUEUES[1:] if session.position.step else _QUEUES
        inbox = session.state.inbox
        while waiting := [
            (queue, message)
            for queue in queues
            for message in inbox.waiting(queue)
            if message.id not in checked and self._is_prompt(message)
        ]:
            queue, prompt = waiting[0]
            checked.add(prompt.id)
            await self._run(_PROMPT, prompt.id, [], {"prompt": prompt.text}, _conclude_prompt)
            for result in self._runs.results(_PROMPT, prompt.id):
                if result.objects:
                    self._drop(queue, prompt)
                    refusal = f"a hook blocked the prompt: {result.reason or result.command}"
                    break
        if refusal and not self._has_work():
            raise PromptBlocked(refusal)
        self._check_halt()

    def _has_work(self) -> bool:
        """Whether the model has something to answer: a message, a result or a hook's objection."""
        state = self._session.state
        if state.inbox.has_mail or not self._session.position.step:
            return state.inbox.has_mail
        return state.surface.messages[-1].role != "assistant" or bool(self._runs.untold)

    def _is_prompt(self, message: v.UserMessage) -> bool:
        """The brief of a workflow's task holds the person's request."""
        is_new_task = self._is_task and not self._session.state.activity.steps
        return message.source.kind == "user" or (is_new_task and message.source.form == "relay")

    def _drop(self, queue: v.Queue, prompt: v.UserMessage) -> None:
        """The files that it attached stand just before it, and go with it."""
        queued = self._session.state.inbox.queues[queue]
        start = next(at for at, message in enumerate(queued) if message.id == prompt.id)
        end = start + 1
        while start and queued[start - 1].source.kind == MENTION:
            start -= 1
        self._session.append(v.InboxSpliced(queue, start, (), end - start))

    def _due_before(self, use: ToolUse) -> list[Hook]:
        """The project's hooks go first, so that the user's own see what those have rewritten."""
        if use.open_call.seq is not None:
            return []
        hooks = self._due_for(_PRE, use)
        return [hook for hook in hooks if hook.source.scope == "project"] or hooks

    def _due_for(self, point: str, use: ToolUse) -> list[Hook]:
        call, roots = use.open_call.call, [*self._workspace.roots, self._workspace.cwd]
        hooks = (
            hook
            for hook in self._matching(point, claude_tools.names(call.name))
            if not hook.condition
            or claude_matching.catches(hook.condition, call.name, use.needs, roots) != "no"
        )
        return self._not_yet_run(hooks, call.id)

    def _matching(self, point: str, names: Sequence[str]) -> Iterator[Hook]:
        return (hook for hook in self._hooks if hook.point == point and hook.matches(names))

    def _not_yet_run(self, hooks: Iterable[Hook], subject: str) -> list[Hook]:
        """A command runs once. If both have it, it runs as the user's, whose hooks come first."""
        first: dict[str, Hook] = {}
        for hook in hooks:
            earlier = first.setdefault(hook.command, hook)
            if earlier.handler.is_async and not hook.handler.is_async:  # Only this one can decide.
                first[hook.command] = hook
        return [
            hook
            for hook in first.values()
            if not any(
                (result.command, result.sandboxed) == (hook.command, hook.is_sandboxed)
                for result in self._runs.results(hook.point, subject)
            )
        ]

    def _about(self, use: ToolUse) -> dict[str, Any]:
        call = use.open_call.call
        return {
            "tool_name": claude_tools.names(call.name)[0],
            "tool_input": claude_tools.tool_input(call, use.arguments, self._workspace.cwd),
            "tool_use_id": call.id,
        }

    async def _notify(self, kind: str, subject: str, news: str) -> None:
        fields = {"message": f"Wakeline {news}", "title": "Wakeline", "notification_type": kind}
        try:
            await self._run("Notification", subject, [kind], fields)
        finally:
            if self._runs.results("Notification", subject) or not self._session.position.in_turn:
                self._session.seal()  # The host may end at any time while it waits.

    async def _run(
        self,
        point: str,
        subject: str,
        names: Sequence[str],
        fields: dict[str, Any],
        conclude: Conclude | None = None,
    ) -> None:
        if hooks := self._not_yet_run(self._matching(point, names), subject):
            await self._execute(hooks, subject, fields, conclude or _tell)

    async def _execute(
        self, hooks: Sequence[Hook], subject: str, fields: dict[str, Any], conclude: Conclude
    ) -> None:
        session, subagent = self._session, self._subagent
        common = {
            "session_id": subagent.root if subagent else session.header.id,
            "transcript_path": str(session.path),
            "cwd": str(self._workspace.cwd),
            "permission_mode": "plan" if session.state.plan.active else "default",
            "hook_event_name": hooks[0].point,
        }
        if subagent:
            common |= {"agent_id": session.header.id, "agent_type": subagent.template or ""}
        await self._executor.run(hooks, subject, common | fields, conclude)


def _tell(runs: Sequence[Run], about: Call | None = None) -> list[v.HookResult]:
    """Give each result the text for the model. A refused call has the reason in its own result."""
    results, where = [], f" for your `{about.name}` call {about.id}" if about else ""
    for hook, answer, result in runs:
        name = f"A {hook.point} hook{where}"
        reason = answer.reason or f"`{hook.command}` gave no reason."
        parts = [f"{name} objects:\n{reason}"] if answer.decision == "block" else []
        parts += [f"{name} adds:\n{answer.context}"] if answer.context else []
        results.append(replace(result, context="\n\n".join(parts) or None))
    return results


def _conclude_call(use: ToolUse, given: dict[str, Any], runs: Sequence[Run]) -> list[v.HookResult]:
    """Of several rewrites the last holds. They are logged last, since no other hook saw them."""
    call = use.open_call.call
    kept: list[v.HookResult] = []
    rewrites: list[v.HookResult] = []
    for run, result in zip(runs, _tell(runs, call), strict=True):
        if (updated := run.answer.updated_input) is None or updated == given:
            kept.append(result)
            continue
        arguments = claude_tools.arguments(use.tool, updated)
        note = f"A hook changed the arguments of your call {call.id} to: {clip(arguments)}"
        context = "\n\n".join(filter(None, [note, result.context]))
        rewrites.append(replace(result, arguments=arguments, context=context))
    return kept + rewrites


def _conclude_prompt(runs: Sequence[Run]) -> list[v.HookResult]:
    """The model learns nothing of a prompt that is dropped."""
    return [run.result for run in runs] if any(run.result.objects for run in runs) else _tell(runs)


async def _end(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])
    if not task.cancelled():
        task.result()

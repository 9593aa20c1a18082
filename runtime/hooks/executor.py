"""Runs the hooks of one event side by side, and logs them. Each is on disk before it runs."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.runtime.hooks import output
from wakeline.runtime.hooks.definitions import Hook
from wakeline.runtime.hooks.output import Answer
from wakeline.runtime.hooks.process import Ended, Launcher
from wakeline.runtime.session.log import Session
from wakeline.runtime.session.recovery import process_mark
from wakeline.runtime.snapshots.recorder import Recorder
from wakeline.runtime.workspace.location import Workspace
from wakeline.tools.system.files import Files
from wakeline.tools.system.freshness import Freshness

TEXT_LIMIT = 10_000  # characters of a reason or of context
_SUMMARY_LIMIT = 500  # dsh's, for stderr
_MOST_NAMES = 20  # of changed files


class Run(NamedTuple):
    hook: Hook
    answer: Answer
    result: v.HookResult


# It gets the runs of an event, and returns their results as they are to be logged.
Conclude = Callable[[Sequence[Run]], list[v.HookResult]]


class Executor(Struct):
    _session: Session
    _workspace: Workspace
    _launcher: Launcher
    _recorder: Recorder

    async def run(
        self, hooks: Sequence[Hook], subject: str, fields: dict[str, Any], conclude: Conclude
    ) -> None:
        """`fields` are the hooks' input. Their changes to files are logged before their results."""
        session = self._session
        is_recorded = hooks[0].point != "Notification"  # The user may be at work meanwhile.
        if is_recorded:
            self._workspace.check()
            await self._recorder.before_call(session, [])
        numbered = enumerate(hooks, session.state.hooks.count + 1)
        ids = [f"{v.HOOK_DIALECT}:{hook.point}:{number}" for number, hook in numbered]
        seqs = [session.append(self._invoked(*pair)).seq for pair in zip(hooks, ids, strict=True)]
        session.commit()
        freshness = Freshness(Files(self._workspace.cwd), session.state.known.files)
        input, read_only = jsontext.encode(fields) + b"\n", session.state.plan.active
        starts = (
            self._launcher.run(hook, input, process_mark(session, seq), read_only)
            for hook, seq in zip(hooks, seqs, strict=True)
        )
        try:
            async with self._recording(ids[0] if is_recorded else None, freshness):
                endings = await asyncio.gather(*starts, return_exceptions=True)
        except asyncio.CancelledError:
            cancelled = [Ended(None, trouble="was cancelled")] * len(hooks)
            runs = map(self._read, hooks, ids, cancelled)
            self._log([replace(run.result, decision="pass") for run in runs], None, freshness)
            raise
        runs = map(self._read, hooks, ids, map(_raised, endings))
        self._log(conclude(list(runs)), subject, freshness)

    @asynccontextmanager
    async def _recording(self, handler_id: str | None, freshness: Freshness) -> AsyncIterator[None]:
        if handler_id is None:
            yield
            return
        async with self._recorder.during_call(self._session, handler_id, None):
            with freshness.around_command(()):
                yield

    def _invoked(self, hook: Hook, handler_id: str) -> v.HookInvoked:
        turn, step = self._session.here
        return v.HookInvoked(
            turn,
            hook.point,
            v.HOOK_DIALECT,
            handler_id,
            hook.matcher or None,
            step,
            hook.command,
            str(hook.source.path),
            hook.is_sandboxed,
            hook.timeout,
        )

    def _read(self, hook: Hook, handler_id: str, ended: Ended) -> Run:
        answer = output.read(hook.point, ended)
        if hook.handler.is_async:
            error = answer.error or (f"exited with {ended.code}" if ended.code else "")
            answer = Answer(error=error, system_message=answer.system_message)
        answer = answer._replace(
            reason=self._kept(answer.reason), context=self._kept(answer.context)
        )
        result = v.HookResult(
            self._session.position.turn,
            hook.point,
            handler_id,
            answer.decision,
            ended.code,
            self._kept(ended.stderr)[:_SUMMARY_LIMIT] or None,
            ended.milliseconds,
            hook.command,
            reason=answer.reason or None,
            error=answer.error or None,
            system_message=self._kept(answer.system_message) or None,
            sandboxed=hook.is_sandboxed,
        )
        return Run(hook, answer, result)

    def _kept(self, text: str) -> str:
        """Masking comes first, since the cut may go through a secret."""
        return clip(self._launcher.mask(jsontext.well_formed(text)))

    def _log(self, results: list[v.HookResult], subject: str | None, freshness: Freshness) -> None:
        if changed := freshness.meta.get("changed"):
            first, names = results[0], ", ".join(list(changed)[:_MOST_NAMES])
            note = (
                f"A {first.point} hook changed {names}. That is intended, so keep the change, and "
                "read a file again before you edit it."
            )
            context = "\n\n".join(filter(None, [first.context, note]))
            results[0] = replace(first, context=context, changed=changed)
        for result in results:
            self._session.append(replace(result, subject=subject))
        self._session.commit()


def clip(text: str) -> str:
    """A failed check names its cause at its start or at its end, so both are kept."""
    if (excess := len(text) - TEXT_LIMIT) <= 0:
        return text
    half = TEXT_LIMIT // 2
    return f"{text[:half]}\n[... {excess} characters left out ...]\n{text[-half:]}"


def _raised(ending: Ended | BaseException) -> Ended:
    if isinstance(ending, BaseException):
        raise ending
    return ending

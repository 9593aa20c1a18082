"""The agent loop. It decides by reading projections, and acts by appending events.

A step costs two syncs: one before the request and one before the tools run.
"""

import asyncio
from typing import Protocol

from msgspec import Struct

from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.runtime.agent.compaction.fitter import ContextFitter
from wakeline.runtime.agent.prompt import PromptBuilder
from wakeline.runtime.agent.replies import Replies
from wakeline.runtime.agent.slash import CommandExpander, CommandFailed
from wakeline.runtime.hooks.base import NO_HOOKS, Hooks, PromptBlocked
from wakeline.runtime.models.base import Reply
from wakeline.runtime.models.errors import TOO_LONG, ModelError
from wakeline.runtime.policy.limits import LimitReached, Limits
from wakeline.runtime.session import recovery
from wakeline.runtime.session.log import Session
from wakeline.runtime.snapshots.recorder import Recorder
from wakeline.runtime.workspace.location import WorkspaceGone

MAX_CUT_OFFS = 3  # in a row; a model that keeps running out of tokens will not get further
MAX_OVERFLOWS = 10  # in a row; each makes the request smaller, most of them by half


class Calls(Protocol):
    async def run_all(self) -> None:
        """Give each open call its result, or raise `Parked`."""


class Agent(Struct):
    session: Session
    prompt: PromptBuilder
    replies: Replies
    calls: Calls
    limits: Limits
    recorder: Recorder
    context: ContextFitter | None = None
    slash: CommandExpander | None = None
    hooks: Hooks = NO_HOOKS
    _cut_offs: int = 0
    _overflows: int = 0

    async def turn(self) -> None:
        """Run steps until the model answers without calling a tool.

        `Parked` leaves the turn open, and the next call continues it.
        """
        session = self.session
        if not session.position.in_turn:
            session.append(v.TurnStart(session.position.turn + 1))
        self._cut_offs = self._overflows = 0
        try:
            await self.recorder.begin_turn(session)
            while not (reason := await self._step()) or await self.hooks.block_stop(reason):
                pass
            await self.recorder.end_turn(session)
        except LimitReached as limit:
            reason = v.EndReason("paused", message=str(limit))
        except ModelError as error:
            reason = v.EndReason("error", error.failure)
        except (WorkspaceGone, CommandFailed, PromptBlocked) as failure:
            reason = failure.reason
        except asyncio.CancelledError:
            recovery.halt(session)
            raise
        recovery.close(session, reason)

    async def _step(self) -> v.EndReason | None:
        """Make one request and run its calls. Returns why the turn is over, if it is."""
        session, at = self.session, self.session.position
        cut_off = False
        if not at.in_step:
            if self.slash:
                self.slash.finish()
            self.limits.check_step()
            if self.context:
                await self.context.before_step()
            await self.prompt.before_step()
            await self.hooks.before_step()  # last, so that no prompt can arrive unchecked
            session.append(v.StepStart(at.turn, at.step + 1))
            self.prompt.prepare()
            try:
                reply = await self._request()
            except ModelError as error:
                return await self._recover_from(error)
            cut_off, self._overflows = bool(reply and reply.cut_off), 0
        calls = [open_call.call for open_call in at.calls.values()]
        await self.calls.run_all()
        session.append(v.StepEnd(at.turn, at.step))

        if session.state.turn.finished:
            return v.EndReason("completed")
        cut_off |= any(jsontext.is_cut_short(call.arguments) for call in calls)
        self._cut_offs = self._cut_offs + 1 if cut_off else 0
        if cut_off and (not calls or self._cut_offs == MAX_CUT_OFFS):
            return v.EndReason("max-tokens")
        if calls or session.state.inbox.waiting("next-step"):
            return None
        return v.EndReason("completed")

    async def _request(self) -> Reply | None:
        if self.slash and await self.slash.start():
            return None  # The calls of this step are the shell lines of a command.
        if self.context:
            self.context.before_request()
        reply = await self.replies.get()
        if self.context and reply:
            await self.context.after_reply(reply.usage)
        return reply

    async def _recover_from(self, error: ModelError) -> v.EndReason | None:
        """After an overflow, the next step tries again with a smaller request."""
        if error.failure.code != TOO_LONG or self.context is None:
            return v.EndReason("error", error.failure)
        self._overflows += 1
        self.session.append(v.StepEnd(*self.session.here))
        if self._overflows <= MAX_OVERFLOWS and await self.context.after_overflow(error):
            return None
        return v.EndReason("error", self.context.explain(error))

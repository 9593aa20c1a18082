"""Compacts a session through dsh's events. The log keeps everything; only the surface changes."""

from collections.abc import Callable, Iterable

from msgspec import Struct

from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError
from wakeline.events.messages import Text, Usage, new_id
from wakeline.projections.shortening import BYTES_PER_TOKEN
from wakeline.runtime.agent.compaction import texts
from wakeline.runtime.agent.compaction.plan import Plan, plan
from wakeline.runtime.agent.compaction.summary import request_summary, summary_tokens
from wakeline.runtime.models.choice import ModelChoice
from wakeline.runtime.models.errors import ModelError
from wakeline.runtime.policy.limits import Limits
from wakeline.runtime.session import recovery
from wakeline.runtime.session.log import Session

_NO_MODEL = v.Route("wakeline", "digest")


class Compactor(Struct, frozen=True):
    """In each method, `limit` is the size to stay under and `window` the model's, in tokens."""

    session: Session
    models: Callable[[], Iterable[ModelChoice]]  # those that may write a summary, in order
    limits: Limits
    quotes_first_prompt: bool

    async def trim(self, limit: int, window: int) -> bool:
        """Sum up all but the recent turns, if that frees much more than a summary takes."""
        worthwhile = int(2 * summary_tokens(limit) / self.session.state.tokens.density)
        return await self._compact(self._plan(limit // 4, limit // 2, window), limit, worthwhile)

    async def compact_all_but_last(self, limit: int, window: int, worthwhile: int = 0) -> bool:
        """Keep only the last question and its answer; of a long turn, only the last step."""
        return await self._compact(self._plan(0, limit // 2, window), limit, worthwhile)

    async def compact_all(self, limit: int, window: int, worthwhile: int) -> bool:
        """Sum up the last step too, for one with so many calls that shortening is not enough."""
        return await self._compact(self._plan(0, None, window), limit, worthwhile)

    def _plan(self, keep: int, room: int | None, window: int) -> Plan | None:
        return plan(self.session.state.surface, keep, room, self.quotes_first_prompt, window)

    async def _compact(self, chosen: Plan | None, limit: int, worthwhile: int) -> bool:
        session, at = self.session, self.session.position
        if chosen is None or chosen.tokens <= worthwhile:
            return False
        start = v.CompactionStart(new_id(), at.turn if at.in_turn else None)
        first = session.append(start).seq
        try:
            session.commit()
            return await self._replace(start, first, chosen, limit)
        finally:
            for data in recovery.close_compaction(at):  # it was cancelled
                session.append(data)
            session.commit()

    async def _replace(
        self, start: v.CompactionStart, first: int, chosen: Plan, limit: int
    ) -> bool:
        session, id_, seqs = self.session, start.compaction_id, chosen.seqs
        route, summary, usage = await self._summarize(chosen, limit)
        message = texts.checkpoint(id_, summary, chosen)
        span = v.SeqRange(seqs[0], seqs[-1])
        logged = session.append(
            v.CompactionSummary(
                id_, (Text(summary),), span, seqs, usage, chosen.tokens, route.provider, route.model
            )
        )
        if frees := self._fits(summary, chosen):
            sources = (first, logged.seq, *seqs)
            session.append(message, replace=v.Replace(span.start, span.end), sources=sources)
        session.append(v.CompactionEnd(id_, start.turn, None if frees else "it would free nothing"))
        return frees

    def _fits(self, summary: str, chosen: Plan) -> bool:
        return 0 < len(summary.encode(errors="replace")) // BYTES_PER_TOKEN + 1 < chosen.tokens

    async def _summarize(self, chosen: Plan, limit: int) -> tuple[v.Route, str, Usage | None]:
        """Try each model until one gives a usable summary. If none does, write a digest."""
        session, tokens = self.session, summary_tokens(limit)
        for model in self.models():
            try:
                reply = await request_summary(session, model, self.limits, chosen.summed_up, limit)
            except (ModelError, UsageError):
                continue
            summary = "\n".join(b.text for b in reply.content if isinstance(b, Text)).strip()
            is_short = len(summary) <= 2 * tokens * BYTES_PER_TOKEN
            if summary and is_short and self._fits(summary, chosen):
                return model.route, summary, reply.usage
            reason = "it was too long" if summary else "it was blank"
            session.append(v.SummaryFailed(str(model.route), reason, reply.usage))
        return _NO_MODEL, texts.digest(chosen.messages, tokens), None

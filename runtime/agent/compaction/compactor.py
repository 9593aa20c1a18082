"""Compacts a session through dsh's events. The log keeps everything; only the surface changes."""

import time
from collections.abc import Iterator
from contextlib import aclosing, suppress

from msgspec.structs import replace

from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError
from wakeline.events.messages import Source, Text, Usage, new_id, plus
from wakeline.projections.shortening import BYTES_PER_TOKEN
from wakeline.runtime.agent.compaction import texts
from wakeline.runtime.agent.compaction.plan import Plan, plan
from wakeline.runtime.agent.compaction.window import ASSUMED, combined
from wakeline.runtime.models import prices, providers
from wakeline.runtime.models.base import Model, Request
from wakeline.runtime.models.errors import ModelError
from wakeline.runtime.session import recovery
from wakeline.runtime.session.log import Session
from wakeline.runtime.setup import resolve as setups
from wakeline.runtime.setup.resolve import Setup

_LONGEST_SUMMARY = 4000  # tokens
_NO_MODEL = v.Route("wakeline", "digest")


class Compactor:
    """In each method, `limit` is the size to stay under and `window` the model's, in tokens."""

    def __init__(self, session: Session, setup: Setup) -> None:
        self._session = session
        self._setup = setup

    async def trim(self, limit: int, window: int) -> bool:
        """Sum up all but the recent turns, if that frees much more than a summary takes."""
        worthwhile = int(2 * _summary_tokens(limit) / self._session.state.tokens.density)
        return await self._compact(self._plan(limit // 4, limit // 2, window), limit, worthwhile)

    async def squeeze(self, limit: int, window: int, worthwhile: int = 0) -> bool:
        """Keep only the last question and its answer; of a long turn, only the last step."""
        return await self._compact(self._plan(0, limit // 2, window), limit, worthwhile)

    async def squeeze_all(self, limit: int, window: int, worthwhile: int) -> bool:
        """Sum up the last step too, for one with so many calls that shortening is not enough."""
        return await self._compact(self._plan(0, None, window), limit, worthwhile)

    def _plan(self, keep: int, room: int | None, window: int) -> Plan | None:
        keep_first = not self._setup.flags.conversation
        return plan(self._session.state.surface, keep, room, keep_first, window)

    async def _compact(self, chosen: Plan | None, limit: int, worthwhile: int) -> bool:
        session, at = self._session, self._session.position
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
        session, id_, seqs = self._session, start.compaction_id, chosen.seqs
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
        """One attempt for each model. What a useless one cost is counted too."""
        spent, config, summary_tokens = None, self._setup.config, _summary_tokens(limit)
        for route, tariff in self._routes():
            usage: Usage | None
            try:
                async with aclosing(providers.connect(route, config.providers)) as model:
                    request = await self._request(route, model, chosen, limit)
                    reply = await model.stream(request, lambda *_: None)
                size = len(request.messages[0].text) // 3
                usage = reply.usage or Usage(size, summary_tokens, estimated=True)
                summary = "\n".join(b.text for b in reply.content if isinstance(b, Text)).strip()
            except (ModelError, UsageError) as error:
                usage, summary = getattr(error, "usage", None), ""
            if usage:
                if tariff and usage.cost_usd is None:
                    usage = replace(usage, cost_usd=tariff.cost(usage, time.time()))
                spent = plus(spent, usage)
            short = len(summary) <= 2 * summary_tokens * BYTES_PER_TOKEN
            if summary and short and self._fits(summary, chosen):
                return route, summary, spent
        return _NO_MODEL, texts.digest(chosen.messages, summary_tokens), spent

    async def _request(self, route: v.Route, model: Model, chosen: Plan, limit: int) -> Request:
        setup = self._setup
        expected = setups.expected_window(route, setup.config, setup.home)
        window = combined(expected, await model.served_window(route))
        most = 2 * limit if window.source == ASSUMED else window.tokens
        if (own := self._session.state.model.window) and str(route) == str(setup.route):
            most = min(most, own)
        instruction = texts.INSTRUCTION.format(words=_summary_tokens(min(limit, most)) // 2)
        text = texts.transcript(chosen.messages, most // 2)
        wire = setups.wire_options(route, setup.config) or v.WireOptions()
        return Request(route, instruction, (), [v.UserMessage.of(text, Source("user"))], wire, most)

    def _routes(self) -> Iterator[tuple[v.Route, prices.Tariff | None]]:
        setup, config = self._setup, self._setup.config
        routes = []
        for text in filter(None, map(config.tiers.get, ("cheap", "strong"))):
            with suppress(UsageError):
                routes.append(providers.parse_route(text, config.providers, setup.project))
        for route in dict.fromkeys([*routes, v.Route(setup.route.provider, setup.route.model)]):
            tariff = prices.find_tariff(
                route, config.providers, config.prices, setup.home / "cache"
            )
            if tariff or config.budget_usd is None:  # a budget could not count it
                yield route, tariff


def _summary_tokens(limit: int) -> int:
    return min(limit // 8, _LONGEST_SUMMARY)

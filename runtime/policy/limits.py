"""Budgets and step limits. One that is reached pauses the session before its next request."""

import time
from collections.abc import Sequence
from typing import Self

from msgspec.structs import replace

from wakeline.events.messages import Call, Message, Reasoning, Text, Usage
from wakeline.events.store import Store
from wakeline.projections.state import State
from wakeline.projections.usage import Spend
from wakeline.runtime.children import stored
from wakeline.runtime.models.base import Reply, Request
from wakeline.runtime.session.log import Session
from wakeline.runtime.setup.resolve import Setup

_CHARS_PER_TOKEN = 3  # on the low side, so that an estimate errs towards spending less


class LimitReached(Exception):
    pass


class Budget:
    """One budget for a tree of sessions. It keeps no figures: those are projections of the logs."""

    def __init__(self, limit_usd: float | None) -> None:
        self.limit_usd = limit_usd
        self._spends: dict[str, Spend] = {}

    @classmethod
    def of_tree(cls, session: Session, limit_usd: float | None) -> Self:
        return cls._over(Store.around(session.path), session.header.id, session.state, limit_usd)

    @classmethod
    def of_root(cls, child: Session, root_id: str) -> Self:
        """For a child that is resumed alone: the budget that its root last ran under."""
        store = Store.around(child.path)
        state = stored.state_of(store, root_id) or State()
        return cls._over(
            store, root_id, state, state.terms.latest.budget_usd if state.terms.latest else None
        )

    @classmethod
    def _over(cls, store: Store, session_id: str, state: State, limit_usd: float | None) -> Self:
        ledger = cls(limit_usd)
        if limit_usd is not None:
            members = [(session_id, state), *stored.descendants(store, state.family)]
            ledger._spends = {member_id: member.spend for member_id, member in members}
        return ledger

    def cover(self, session: Session) -> None:
        self._spends[session.header.id] = session.state.spend

    @property
    def spent_usd(self) -> float:
        return sum(spend.priced_usd for spend in self._spends.values())


class Limits:
    def __init__(self, session: Session, setup: Setup, ledgers: Sequence[Budget]) -> None:
        self._session = session
        self._role = setup.role
        self._tariff = setup.tariff
        self._ledgers = ledgers
        for ledger in ledgers:
            ledger.cover(session)

    def check_step(self) -> None:
        if self._session.position.step >= self._role.max_steps:
            limit = self._role.max_steps
            raise LimitReached(f"the turn reached its step limit of {limit}; see --max-steps")
        self.check_request()

    def check_request(self) -> None:
        is_free = self._tariff is None or self._tariff.is_free
        if is_free and not self._session.state.spend.priced_usd:  # unless its workers were not
            return
        for ledger in self._ledgers:
            spent, limit = round(ledger.spent_usd, 10), ledger.limit_usd
            if limit is not None and spent >= limit:
                raise LimitReached(
                    f"spent ${spent:.4f} of a ${limit:g} budget; raise it with --budget"
                )
        spent, limit = round(self._session.state.spend.turn_usd, 10), self._role.budget_usd
        if limit is not None and spent >= limit:
            raise LimitReached(f"the turn spent ${spent:.4f} of its role's ${limit:g} budget")

    def left_usd(self) -> float | None:
        """Of the tightest budget."""
        left = [
            book.limit_usd - book.spent_usd for book in self._ledgers if book.limit_usd is not None
        ]
        if self._role.budget_usd is not None:
            left.append(self._role.budget_usd - self._session.state.spend.turn_usd)
        return round(min(left), 6) if left else None

    def priced(self, usage: Usage) -> Usage:
        if self._tariff is None or (usage.cost_usd is not None and self._tariff.source != "config"):
            return usage
        return replace(usage, cost_usd=self._tariff.cost(usage, time.time()))

    def usage_of(self, request: Request, reply: Reply) -> Usage | None:
        """A server that reports no usage must not be a way around a budget."""
        if reply.usage is not None:
            return self.priced(reply.usage)
        if self._tariff is None:
            return None
        prompt = len(request.system) + len(str(request.tools))
        prompt += sum(_size(message) for message in request.messages)
        counts = (prompt // _CHARS_PER_TOKEN, _size(reply) // _CHARS_PER_TOKEN)
        return self.priced(Usage(*counts, estimated=True))


def _size(said: Message | Reply) -> int:
    texts = (block.text for block in said.content if isinstance(block, Text | Reasoning))
    arguments = (block.arguments for block in said.content if isinstance(block, Call))
    return sum(map(len, texts)) + sum(map(len, arguments))

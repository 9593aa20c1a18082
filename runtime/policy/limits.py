"""Budgets and step limits. When one is reached, the session pauses before its next request."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from threading import Lock
from typing import Protocol

from wakeline.projections.tree import Tree
from wakeline.projections.usage import Spend
from wakeline.runtime.config.roles import Role
from wakeline.runtime.models.choice import ModelChoice
from wakeline.runtime.models.tariffs import Tariff
from wakeline.runtime.session.log import Session


class LimitReached(Exception):
    pass


class SharedBudget(Protocol):
    """A limit on what several sessions spend together. It is read before each request."""

    @property
    def limit_usd(self) -> float | None: ...

    @property
    def spent_usd(self) -> float: ...

    def cover(self, session: Session) -> None:
        """Count an open session as it spends. This is called for each root and each child."""


class Throttle(Protocol):
    """Paces the requests of many sessions to one provider."""

    def request(self, session: Session, model: ModelChoice) -> AbstractAsyncContextManager[None]:
        """Wait until a request may be sent. The block sends it, and may raise `ModelError`."""


class Budget:
    """One budget for sessions in any thread. What they have spent comes from their logs."""

    def __init__(self, limit_usd: float | None, members: Iterable[Tree] = ()) -> None:
        self.limit_usd = limit_usd
        self._stored: dict[str, float] = {}
        self._live: dict[str, Spend] = {}
        self._lock = Lock()
        self.count(members)

    def count(self, members: Iterable[Tree]) -> None:
        """Count sessions that are not open in this process, as their logs are now."""
        with self._lock:
            for member in members:
                self._live.pop(member.summary.id, None)
                self._stored[member.summary.id] = member.facts.priced_usd

    def cover(self, session: Session) -> None:
        """Count an open session as it spends."""
        with self._lock:
            self._stored.pop(session.header.id, None)
            self._live[session.header.id] = session.state.spend

    @property
    def spent_usd(self) -> float:
        with self._lock:
            return sum(self._stored.values()) + sum(s.priced_usd for s in self._live.values())


@dataclass(frozen=True)
class Limits:
    _session: Session
    _role: Role
    _tariff: Tariff | None
    _budgets: Sequence[SharedBudget]
    throttle: Throttle | None = None

    @property
    def _counted(self) -> str:
        is_shared = self._session.state.allowance.is_shared
        return "the work on its children's messages" if is_shared else "the turn"

    def check_step(self) -> None:
        if self._session.state.allowance.steps >= (limit := self._role.max_steps):
            raise LimitReached(
                f"{self._counted} reached its step limit of {limit}; see --max-steps"
            )
        self.check_request(self._tariff)

    def check_request(self, tariff: Tariff | None) -> None:
        """A free model may continue past a budget, unless this session has paid for something."""
        if (tariff is None or tariff.is_free) and not self._session.state.spend.priced_usd:
            return
        for budget in self._budgets:
            spent, limit = round(budget.spent_usd, 10), budget.limit_usd
            if limit is not None and spent >= limit:
                raise LimitReached(
                    f"spent ${spent:.4f} of a ${limit:g} budget; raise it with --budget"
                )
        spent, limit = round(self._session.state.allowance.spent_usd, 10), self._role.budget_usd
        if limit is not None and spent >= limit:
            raise LimitReached(
                f"{self._counted} spent ${spent:.4f} of its role's ${limit:g} budget"
            )

    def left_usd(self) -> float | None:
        """What is left of the tightest budget."""
        left = [b.limit_usd - b.spent_usd for b in self._budgets if b.limit_usd is not None]
        if self._role.budget_usd is not None:
            left.append(self._role.budget_usd - self._session.state.allowance.spent_usd)
        return round(min(left), 6) if left else None


def tightest(*budgets: float | None) -> float | None:
    return min((budget for budget in budgets if budget is not None), default=None)

"""A batch's budget across workers.

Before each request, a tree records its cost and then reads that of the others. So at most the
latest request of each running task is left out. These are two statements, because within one, two
trees could each miss what the other records at the same moment.
"""

from collections.abc import Iterable

from wakeline.fleet.submissions import Submissions
from wakeline.projections.tree import Tree
from wakeline.runtime.policy.limits import Budget


class BatchBudget(Budget):
    def __init__(
        self,
        submissions: Submissions,
        session: str,
        limit_usd: float | None,
        members: Iterable[Tree],
    ) -> None:
        super().__init__(limit_usd, members)
        self._submissions, self._session = submissions, session

    @property
    def spent_usd(self) -> float:
        own = super().spent_usd
        if self.limit_usd is None:  # A step then costs no query.
            return own
        self._submissions.spend(self._session, own)
        others, self.limit_usd = self._submissions.budget_of(self._session)
        return own + others

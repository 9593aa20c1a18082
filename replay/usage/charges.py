"""Turns the ledgers of many logs into charges: each request once, with its price and its root.

One request can be in several logs. `import` copies a history, Claude Code copies rows into a forked
transcript, and a worker has a transcript of its own besides its total in its parent's log.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence

from msgspec import Struct

from wakeline.events.vocabulary import StatedCost
from wakeline.projections.index.logs import LogInfo
from wakeline.projections.index.requests import Ledger, Request
from wakeline.replay.usage.prices import PriceList

Log = tuple[LogInfo, Ledger]


class Charge(Struct, gc=False):
    root: LogInfo
    request: Request
    usd: float | None
    session: str  # that made the request


def charges(logs: Sequence[Log], links: Mapping[str, str], prices: PriceList) -> Iterator[Charge]:
    """Yield each request once. `links` gives the parents that the children's logs do not name."""
    workers: dict[str, int] = {}
    for _, ledger in logs:
        for session, ended in ledger.workers.items():
            workers[session] = max(ended, workers.get(session, ended))
    counted: set[Hashable] = set()
    for root, members in _trees(logs, links):
        tree = {
            key: Charge(root, request, prices.cost(request), about.session)
            for about, ledger in members
            for key, request in _identified(about.session, ledger.requests)
        }
        own = (ledger for about, ledger in members if about.session == root.session)
        if statements := [ledger.stated for ledger in own if ledger.stated]:
            time, stated = max(statements, key=lambda stated: stated[0])
            _spread(time, stated, list(tree.values()), is_fork=not counted.isdisjoint(tree))
        # Later requests were made by a person, not by the worker.
        ended_as_worker = workers.get(root.session)
        for key, charge in tree.items():
            in_parent = ended_as_worker is not None and charge.request.time <= ended_as_worker
            if key not in counted and not in_parent:
                yield charge
        counted.update(tree)


def _trees(logs: Sequence[Log], links: Mapping[str, str]) -> list[tuple[LogInfo, list[Log]]]:
    """Group logs by root, oldest first, so that a copied request is charged to its original."""
    by_id = {about.session: about for about, _ in reversed(logs)}
    trees: dict[str, tuple[LogInfo, list[Log]]] = {}
    for log in logs:
        root, below = by_id[log[0].session], set()
        while root.session not in below:  # Bad logs may form a cycle.
            below.add(root.session)
            root = by_id.get(links.get(root.session) or root.parent or "", root)
        trees.setdefault(root.session, (root, []))[1].append(log)
    return sorted(trees.values(), key=lambda tree: (tree[0].created, tree[0].updated))


def _identified(session: str, requests: list[Request]) -> Iterator[tuple[Hashable, Request]]:
    """Yield each request with a key that its copies in other logs share.

    Two identical requests in one log get different keys.
    """
    alike: dict[Hashable, int] = {}
    for request in requests:
        usage = request.usage
        tokens = (usage.input_tokens, usage.output_tokens) if usage else None
        # Claude zeroes the counts of the replies that it copies across a compaction.
        looks = (request.id, request.time) if request.id else (session, request.time, tokens)
        alike[looks] = alike.get(looks, 0) + 1
        yield (looks, alike[looks]), request


def _spread(time: int, stated: StatedCost, tree: list[Charge], is_fork: bool) -> None:
    """Divide an agent's stated total among its requests.

    The total includes requests that the transcript leaves out. It is used only if it covers all
    that the tree did, or all that it had done by then. A fork's total must cover no more than that,
    since the rest may be its source's and be counted there.
    """
    unlogged = [(c, u) for c in tree if (u := c.request.usage) and u.cost_usd is None]
    for covered in (unlogged, [(c, u) for c, u in unlogged if c.request.time <= time]):
        unseen = stated.output_tokens - sum(usage.output_tokens for _, usage in covered)
        if unseen < 0 or (is_fork and unseen):
            continue
        weights = [charge.usd or 0.0 for charge, _ in covered]
        if not all(weights):
            weights = [u.input_tokens + u.cache_write_tokens + u.output_tokens for _, u in covered]
        if stated.usd > 0 and (whole := sum(weights)) > 0:  # A stated cost of zero means unknown.
            for (charge, _), weight in zip(covered, weights, strict=True):
                charge.usd = stated.usd * (weight / whole)
        return

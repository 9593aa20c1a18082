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


def charges(logs: Sequence[Log], links: Mapping[str, str], prices: PriceList) -> Iterator[Charge]:
    """`links` gives the parents that the children's own logs do not name."""
    workers: dict[str, int] = {}
    for _, ledger in logs:
        for session, ended in ledger.workers.items():
            workers[session] = max(ended, workers.get(session, ended))
    counted: set[Hashable] = set()
    for root, members in _trees(logs, links):
        tree = {
            key: Charge(root, request, prices.cost(request))
            for about, ledger in members
            for key, request in _identified(about.session, ledger.requests)
        }
        own = (ledger for about, ledger in members if about.session == root.session)
        if statements := [ledger.stated for ledger in own if ledger.stated]:
            time, stated = max(statements, key=lambda stated: stated[0])
            _spread(time, stated, list(tree.values()), is_fork=not counted.isdisjoint(tree))
        ended_as_worker = workers.get(root.session)  # what came after that is a person's doing
        for key, charge in tree.items():
            in_parent = ended_as_worker is not None and charge.request.time <= ended_as_worker
            if key not in counted and not in_parent:
                yield charge
        counted.update(tree)


def _trees(logs: Sequence[Log], links: Mapping[str, str]) -> list[tuple[LogInfo, list[Log]]]:
    """The oldest first, so that a copied request stays with its original."""
    by_id = {about.session: about for about, _ in reversed(logs)}
    trees: dict[str, tuple[LogInfo, list[Log]]] = {}
    for log in logs:
        root, below = by_id[log[0].session], set()
        while root.session not in below:  # bad logs may form a ring
            below.add(root.session)
            root = by_id.get(links.get(root.session) or root.parent or "", root)
        trees.setdefault(root.session, (root, []))[1].append(log)
    return sorted(trees.values(), key=lambda tree: (tree[0].created, tree[0].updated))


def _identified(session: str, requests: list[Request]) -> Iterator[tuple[Hashable, Request]]:
    """A key that a copy in another log shares. Two that look alike in one log are two."""
    alike: dict[Hashable, int] = {}
    for request in requests:
        usage = request.usage
        tokens = (usage.input_tokens, usage.output_tokens) if usage else None
        # Claude zeroes the counts of the replies that it copies across a compaction.
        looks = (request.id, request.time) if request.id else (session, request.time, tokens)
        alike[looks] = alike.get(looks, 0) + 1
        yield (looks, alike[looks]), request


def _spread(time: int, stated: StatedCost, tree: list[Charge], is_fork: bool) -> None:
    """Share out an agent's own total, which knows of requests that its transcript leaves out.

    It is used only if it covers all that the tree did, or all that it had done by then. A fork's
    must cover no more than that: the rest may be its source's, and counted there.
    """
    unlogged = [(c, u) for c in tree if (u := c.request.usage) and u.cost_usd is None]
    for covered in (unlogged, [(c, u) for c, u in unlogged if c.request.time <= time]):
        unseen = stated.output_tokens - sum(usage.output_tokens for _, usage in covered)
        if unseen < 0 or (is_fork and unseen):
            continue
        weights = [charge.usd or 0.0 for charge, _ in covered]
        if not all(weights):
            weights = [u.input_tokens + u.cache_write_tokens + u.output_tokens for _, u in covered]
        if stated.usd > 0 and (whole := sum(weights)) > 0:  # a stated zero is no price
            for (charge, _), weight in zip(covered, weights, strict=True):
                charge.usd = stated.usd * (weight / whole)
        return

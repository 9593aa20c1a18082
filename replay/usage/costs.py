"""Gives summaries the costs that `usage` reports, so that every view shows the same figure.

A summary adds up only the costs that its logs state. The rest is priced here, by the same charges
as in a report. Sessions that state all their costs need no index, config or catalog.
"""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from wakeline.events.errors import WakelineError
from wakeline.events.reader import is_foreign
from wakeline.events.store import Store
from wakeline.events.store import home as default_home
from wakeline.projections.family import WORKER
from wakeline.projections.index.requests import RequestIndex
from wakeline.projections.summary import Summary, partial_cost
from wakeline.projections.tree import Tree
from wakeline.projections.usage import Tokens
from wakeline.replay.usage.charges import Charge, Log, charges
from wakeline.replay.usage.prices import PriceList


def priced(
    shown: Sequence[Summary], among: Iterable[Summary] = (), home: Path | None = None
) -> list[Summary]:
    """Price some summaries. Their descendants must be among them, or in `among`."""
    if not any(map(_lacks_prices, shown)):
        return list(shown)
    found = _charges(shown, among, home or default_home())
    return [_with_cost(summary, found) for summary in shown]


def priced_tree(tree: Tree, home: Path | None = None) -> Tree:
    return tree_with_charges(tree, home)[0]


def tree_with_charges(tree: Tree, home: Path | None = None) -> tuple[Tree, list[Charge]]:
    """Price a session and its descendants. There are no charges if the logs state every cost."""
    found = _charges(tree.summaries(), (), home or default_home())

    def repriced(node: Tree) -> Tree:
        return Tree(
            _with_cost(node.summary, found), node.facts, tuple(map(repriced, node.children))
        )

    root = found.get(tree.summary.path)
    return repriced(tree), root[1] if root else []


def paid_by(tree: Tree) -> list[Charge]:
    """Return each paid request of a session and its descendants once, for an export."""
    home, members = default_home(), list(tree.summaries())
    logs = _ledgers({member.path for member in members}, home)
    links = {member.id: tree.summary.id for member in members[1:]}
    return list(charges([logs[member.path] for member in members], links, PriceList(home)))


# By a log's path: the sessions of its tree, and their charges.
_Found = dict[str, tuple[list[Summary], list[Charge]]]


def _lacks_prices(summary: Summary) -> bool:
    """Another agent's stated total may leave out its subagents."""
    is_doubtful = is_foreign(summary.format) and bool(summary.children)
    return summary.status != "damaged" and (summary.tree_cost_usd is None or is_doubtful)


def _charges(shown: Sequence[Summary], among: Iterable[Summary], home: Path) -> _Found:
    known, prices = {s.id: s for s in (*among, *shown)}, PriceList(home)
    try:
        wanted = [
            (summary, family)
            for summary in filter(_lacks_prices, shown)
            if _may_have_a_price(family := _family(_root(summary, known), known), prices)
        ]
        logs = _ledgers({member.path for _, family in wanted for member in family}, home)
        by_root: dict[str, list[Charge]] = {}
        found: _Found = {}
        for summary, family in wanted:
            root = family[0]
            if root.path not in by_root:  # A total that the root states is shared by all of them.
                links = {member.id: root.id for member in family[1:]}
                by_root[root.path] = list(charges([logs[m.path] for m in family], links, prices))
            members = _family(summary, known)
            ids = {logs[member.path][0].session for member in members if member.path in logs}
            found[summary.path] = members, [c for c in by_root[root.path] if c.session in ids]
    except WakelineError:  # A broken config must not keep sessions from being listed.
        return {}
    return found


def _may_have_a_price(family: list[Summary], prices: PriceList) -> bool:
    """This spares a second pass over the logs of a model that nobody has a price for."""
    return any(
        s.known_usd
        or is_foreign(s.format)
        or (prices.tariff(s.model) if s.model else s.cost_usd is None)
        for s in family
    )


def _root(summary: Summary, known: Mapping[str, Summary]) -> Summary:
    seen = {summary.id}
    while (parent := known.get(summary.parent or "")) and parent.id not in seen:
        if all(child.id != summary.id for child in parent.children):
            break
        seen.add((summary := parent).id)
    return summary


def _family(root: Summary, known: Mapping[str, Summary]) -> list[Summary]:
    members, seen = [root], {root.id}
    for member in members:
        new = [known[c.id] for c in member.children if c.id in known and c.id not in seen]
        seen.update(child.id for child in new)
        members += new
    return members


def _ledgers(paths: set[str], home: Path) -> dict[str, Log]:
    stores: dict[Path, list[str]] = {}
    for path in paths:
        stores.setdefault(Store.around(Path(path)).root, []).append(path)
    found: dict[str, Log] = {}
    for root, own in stores.items():

        def read(index: RequestIndex, own: list[str] = own) -> dict[str, Log]:
            return {path: index.ledger_of(path) for path in own}

        found |= RequestIndex.query(Store(root), home, read, only=own)
    return found


def _with_cost(summary: Summary, found: _Found) -> Summary:
    if summary.path not in found:
        return summary
    members, all_charges = found[summary.path]
    ids = {member.id for member in members}
    is_whole = all(
        member.status != "damaged" and all(c.id in ids or c.kind == WORKER for c in member.children)
        for member in members
    )
    # A total that the agent stated also covers the children whose logs are missing.
    total = _sum(all_charges) if is_whole else summary.tree_cost_usd
    own = [charge for charge in all_charges if charge.session == summary.id]
    # Claude Code repeats a child's requests in its parent's transcript, and the other way round.
    has_copies = is_foreign(summary.format) and (len(members) > 1 or summary.parent is not None)
    return replace(
        summary,
        usage=_tokens(own) if has_copies else summary.usage,
        cost_usd=_sum(own),
        tree_cost_usd=total,
        priced_usd=partial_cost(total, sum(charge.usd or 0.0 for charge in all_charges)),
    )


def _tokens(some: Sequence[Charge]) -> Tokens:
    used = [usage for charge in some if (usage := charge.request.usage)]
    return Tokens(
        sum(usage.input_tokens for usage in used),
        sum(usage.output_tokens for usage in used),
        sum(usage.cache_read_tokens for usage in used),
        sum(usage.cache_write_tokens for usage in used),
    )


def _sum(some: list[Charge]) -> float | None:
    amounts = [charge.usd for charge in some]
    return None if None in amounts else round(sum(filter(None, amounts), 0.0), 10)

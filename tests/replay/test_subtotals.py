"""A report from kept sums equals the sum of all requests, priced together."""

import pytest

from support.field import CASES, install
from wakeline.events.store import Store
from wakeline.projections.index.logs import Scope
from wakeline.projections.index.requests import RequestIndex
from wakeline.replay.usage import groups, paid_in, report, subtotals
from wakeline.replay.usage.charges import charges
from wakeline.replay.usage.prices import PriceList


def price(harness, usd):
    harness.configure(
        prices={f"{p}/*": {"input": usd, "output": usd} for p in ("anthropic", "openai")}
    )


@pytest.fixture
def stores(harness):
    for case in CASES:
        if case.startswith(("claude", "codex")):
            install(harness, case)
    price(harness, 1)
    found = [Store(harness.home.parent / name) for name in (".claude/projects", ".codex/sessions")]
    for log in found[0].logs():  # Each gets a fork, which shares only its requests with it.
        if log.stem.count("-") == 4:
            log.with_stem(f"{log.stem[:-4]}ffff").write_bytes(log.read_bytes())
    return found


def test_groups_are_charged_as_all_logs_together_would_be(harness, stores, monkeypatch):
    monkeypatch.setattr(groups, "_MARKS_AT_ONCE", 7)
    stored = [
        log for s in stores for log in RequestIndex.query(s, harness.home, RequestIndex.ledgers)
    ]
    assert len(groups.independent(stored, {})) > 10
    logs = [(log.about, log.packed.unpacked()) for log in stored]
    together = charges(logs, {}, PriceList(harness.home))
    assert sorted(map(repr, paid_in(stores, home=harness.home)[0])) == sorted(map(repr, together))


@pytest.mark.slow
def test_a_limit_may_fall_between_any_two_requests(harness, stores):
    every = list(paid_in(stores, home=harness.home)[0])
    for time in sorted({charge.request.time for charge in every}):
        for scope in (Scope(since=time), Scope(until=time)):
            inside = [charge.usd or 0 for charge in every if scope.has_time(charge.request.time)]
            total = report(stores, "day", scope, home=harness.home).total
            assert (total.requests, total.priced_usd) == (len(inside), pytest.approx(sum(inside)))


def test_sums_are_kept_until_prices_change_or_their_file_is_spoilt(harness, stores, monkeypatch):
    first = report(stores, home=harness.home)
    with monkeypatch.context() as patch:
        patch.delattr(subtotals, "charges")
        assert report(stores, home=harness.home) == first
    (file,) = harness.home.glob("cache/subtotals/*")
    file.write_bytes(file.read_bytes()[:-9])
    assert report(stores, home=harness.home) == first
    price(harness, 2)
    doubled = report(stores, home=harness.home).total.priced_usd
    assert doubled == pytest.approx(2 * first.total.priced_usd) and doubled

import pytest

from support.harness import Log
from support.logs import (
    HERE,
    assistant,
    closing,
    events,
    opening,
    replacing,
    result,
    row,
    system,
    tool_call,
    user,
)
from wakeline.events.position import Position
from wakeline.events.rules import violations

ROUTE = row(
    "request/header", {"header": {"config": {"provider": "a", "model": "m"}}, "reason": "initial"}
)
RETRY = HERE | {
    "retryId": "r",
    "provider": "a",
    "mode": "normal",
    "policyKey": "k",
    "retry": 1,
    "delayMs": 0.5,
    "failure": {"message": "x"},
}
COMPACTING = row("compaction/start", {"compactionId": "c", "turn": 1})


def codes(rows):
    at, found = Position(), []
    for event in events(rows):
        found += [violation.code for violation in violations(at, event)]
        at.advance(event)
    return found


def summary(*seqs):
    span = {"shadowedRange": {"start": seqs[0], "end": seqs[-1]}, "shadowedSeqs": seqs}
    return row("compaction/summary", {"compactionId": "c", "summary": [], **span})


def test_a_full_turn_is_valid():
    checkpoint = {"kind": "compact-checkpoint", "compactionId": "c"}
    rows = [
        assistant(calls="ab"),
        tool_call("a"),
        tool_call("b"),
        result("b"),
        result("a"),
        COMPACTING,
        summary(3, 4, 7, 8),
        user("summary", checkpoint, **replacing(3, 8, [[3, 4], 7, 8])),
        row("compaction/end", {"compactionId": "c", "turn": 1}),
        ROUTE,
        row("llm/retry", RETRY),
        row("llm/retry-started", RETRY),
        row("plugin:x/y", ignorable=True),
    ]
    assert codes([*opening(), *rows, *closing()]) == []


@pytest.mark.parametrize(
    ("code", "rows"),
    [
        ("seq-gap", [user(seq=9)]),
        ("seq-repeat", [user(seq=3)]),
        ("bad-event", [user(extra=1)]),
        ("bad-event", [user(ignorable=False)]),
        ("bad-event", [user(time=1.5)]),
        ("bad-event", [assistant(usage=None)]),
        ("bad-event", [row("step/end", {"turn": "one"})]),
        ("unknown-event", [row("new/thing")]),
        ("bad-message", [user(source={"kind": "plugin"})]),
        ("bad-surface", [row("user/message", user()["data"])]),
        ("bad-surface", [row("todo/write", {"todos": []}, surfaceOp="append")]),
        ("bad-surface", [user(sourceEventSeqs=[])]),
        ("bad-surface", [user(sourceEventSeqs=[4])]),
        ("bad-surface", [user(sourceEventSeqs=[1, 1])]),
        ("bad-surface", [user(**replacing(0, 3, [[0, 3]]))]),
        ("bad-surface", [user(**replacing(3, 3, [2]))]),
        ("bad-surface", [user(**replacing(2, 2, [2]))]),
        ("bad-turn", [row("turn/start", {"turn": 2})]),
        ("bad-turn", closing()[1:]),
        ("bad-turn", [*closing(), row("turn/start", {"turn": 3})]),
        ("bad-turn", [*closing(), ROUTE]),
        ("bad-step", [row("step/start", {"turn": 1, "step": 2})]),
        ("bad-step", [closing()[0], assistant()]),
        ("blank-call", [assistant(calls=[""])]),
        ("unpaired-call", [assistant(calls="aa")]),
        ("unpaired-call", [tool_call("a")]),
        ("unpaired-call", [assistant(calls="a"), tool_call("a", arguments="{ }")]),
        ("unpaired-call", [assistant(calls="a"), tool_call("a"), closing()[0]]),
        ("unpaired-result", [result("a")]),
        ("unpaired-result", [assistant(calls="a"), result("a")]),
        ("bad-retry", [row("llm/retry", RETRY)]),
        ("bad-retry", [ROUTE, row("llm/retry", RETRY | {"retry": 2})]),
        ("bad-retry", [row("llm/retry-started", RETRY)]),
        (
            "bad-splice",
            [row("agent/inbox/spliced", {"target": "next-step", "start": 1, "inserted": []})],
        ),
        (
            "bad-title",
            [
                row(
                    "session/title",
                    {"title": "t", "messageSeqs": [2], "source": {"kind": "fallback"}},
                )
            ],
        ),
        ("bad-compaction", [COMPACTING, COMPACTING]),
        ("bad-compaction", [COMPACTING, summary(2, 3)]),
        ("bad-compaction", [COMPACTING, row("compaction/end", {"compactionId": "c", "turn": 1})]),
    ],
)
def test_each_fault_is_found_once(code, rows):
    assert codes([*opening(), *rows]) == [code]


def test_the_surface_must_start_with_a_system_message():
    assert codes([*opening()[:2], user(), system()]) == ["no-system-head"]


def test_logs_that_real_dsh_wrote_are_valid(samples):
    for path in samples("dsh/0.2.1rc2/**/*.zstd"):
        Log(path).assert_clean_audit()

import pytest

from support.logs import (
    HERE,
    assistant,
    closing,
    folded,
    opening,
    replacing,
    result,
    row,
    system,
    user,
)
from wakeline.events.reader import Reader
from wakeline.projections.state import State
from wakeline.projections.usage import Tokens


def texts(state):
    return [message.text for message in state.surface.messages]


def loads(*changes, baseline=False):
    listed = [{"action": action, "scope": f".\0{name}", "path": name} for action, name in changes]
    return user("rules", {"kind": "agent-instructions", "baseline": baseline, "changes": listed})


def test_a_replacement_goes_by_position_not_by_seq():
    rows = [*opening(), user("b"), user("c"), user("S1", **replacing(3, 4, [3, 4]))]
    assert texts(folded(State(), rows)) == ["S1", "c"]
    rows += [
        user("d"),
        user("S2", **replacing(6, 5, [5, 6])),
        system("New", **replacing(2, 2, [2])),
    ]
    state = folded(State(), rows)
    assert (state.surface.system, texts(state)) == ("New", ["S2", "d"])


def test_results_follow_their_calls_in_call_order_and_empty_messages_are_not_sent():
    rows = [assistant(calls="abc"), result("c", "C"), user("aside"), result("a", "A"), user("")]
    state = folded(State(), [*opening(), *rows, result("b", "B")])
    assert texts(state) == ["Hi", "Hello", "A", "B", "C", "aside"]


@pytest.mark.parametrize(
    ("rows", "locked", "status"),
    [
        ([], False, "queued"),
        (opening(), True, "running"),
        (opening(), False, "crashed"),
        (closing("completed"), True, "completed"),
        (closing("error"), False, "failed"),
        (closing("max-tokens"), False, "failed"),
        (closing("never heard of"), False, "failed"),
        (closing("aborted"), False, "cancelled"),
        (closing("paused"), False, "paused"),
        (closing("interrupted"), False, "crashed"),
    ],
)
def test_status(rows, locked, status):
    assert folded(State(), rows).progress.status(locked=locked) == status


def test_usage_counts_failed_attempts_and_not_an_inherited_prefix():
    def used(tokens):
        return {"inputTokens": tokens, "outputTokens": 0, "costUsd": tokens / 100}

    chunk = {"type": "chunk", "chunk": {"type": "usage", "usage": used(10)}}
    source = [*opening(), assistant(usage=used(700))]
    own = [row("assistant/attempt", HERE | {"stream": [chunk]}), assistant(usage=used(40))]
    fork = folded(State(), [*source, row("session/end-seed", {"inherited": True}), *own]).spend
    assert (fork.tokens, fork.cost_usd) == (Tokens(input=50), 0.5)
    assert folded(State(), source).spend.tokens.input + fork.tokens.input == 750


def test_one_unpriced_request_makes_the_cost_unknown():
    priced = assistant(usage={"inputTokens": 1, "outputTokens": 1, "costUsd": 1})
    assert folded(State(), [priced, assistant()]).spend.cost_usd is None


def test_loaded_instructions_are_those_on_the_surface():
    rows = [*opening(), loads(("set", "A"), ("set", "B"), baseline=True), loads(("set", "C"))]
    rows.append(loads(("remove", "B")))
    seen = folded(State(), rows).instructions
    assert ([c.path for c in seen.loaded.values()], seen.has_baseline) == (["A", "C"], True)
    seen = folded(State(), [*rows, user("summary", **replacing(3, 4, [3, 4]))]).instructions
    assert ([c.path for c in seen.loaded.values()], seen.has_baseline) == (["C"], False)


def test_the_instructions_that_real_dsh_loaded(samples):
    state = State()
    for event in Reader(samples("dsh/0.2.1rc2/instructions/**/*.zstd")[0]):
        state.apply(event)
    assert [c.path for c in state.instructions.loaded.values()] == ["~/.dsh/AGENTS.md", "AGENTS.md"]

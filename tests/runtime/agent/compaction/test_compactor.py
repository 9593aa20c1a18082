import json

import pytest

from support.harness import call, rule, until
from support.peers import Judge
from support.wire import DONE, RawServer, data, delta, says
from wakeline.runtime.models.wire import SEPARATOR

ANSWER = "Some words in an answer. " * 40


def talk(harness, turns, *rules, **settings):
    harness.configure(**settings)
    mock = harness.mock([*rules, rule("Question", ANSWER)], strict=False)
    lines = "".join(f"Question {n}.\n" for n in range(turns))
    harness.cli("chat", "-m", "openai/mock", input=lines.encode())
    log = harness.log()
    log.assert_clean_audit()
    return log, [request for request in mock.requests if "tools" in request.json], mock


def texts(request):
    """Of each message in the log, since neighbouring user messages are sent as one."""
    contents = (message["content"] for message in request.json["messages"])
    return [text for content in contents for text in content.split(SEPARATOR)]


def tokens(request):
    return len("".join(texts(request)) + json.dumps(request.json["tools"], separators=",:")) / 4


def tiers(harness, **replies):
    for name, reply in replies.items():
        (harness.root / name).write_text(reply)
    return {name: f"script/{harness.root / name}" for name in replies}


@pytest.mark.parametrize("judged", [False, pytest.param(True, marks=pytest.mark.interop)])
@pytest.mark.slow
def test_500_turns_stay_under_the_threshold(harness, judged):
    harness.write("AGENTS.md", "Use tabs.")
    log, asked, _ = talk(harness, 500, tiers=tiers(harness, cheap="- What came before."))
    assert len(asked) == 500 and 28_000 < max(map(tokens, asked)) < 32_000
    assert len(log.events("compaction/summary")) > 3 and len(log.messages("user")) == 500
    for number, request in enumerate(asked[1:], 1):
        said = texts(request)
        assert said[-1] == f"Question {number}." and {f"Question {number - 1}.", ANSWER} <= {*said}
        assert sum("Use tabs." in text for text in said) == 1
    first, *others = harness.cli("replay", "last", "--at", log.events()[-1]["seq"], "--json").json[
        "messages"
    ]
    assert first["summary"] and "What came before." in str(first)
    assert not any(message.get("summary") for message in others)
    if judged:
        assert b"What came before." in Judge(harness).resume_twice(log.id).requests[-1].body


@pytest.mark.parametrize(
    ("cheap", "strong", "own", "model"),
    [
        ("- Cheap.", "- Strong.", "Own.", "cheap"),
        ("- {error: {status: 401}}", "- Strong.", "Own.", "strong"),
        ("- ' '", f"- {ANSWER * 20}", "Own.", "mock"),
        ("- ' '", "- ' '", {"error": {"status": 500, "retry_after": 0}}, "digest"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_who_writes_the_summary(harness, cheap, strong, own, model):
    settings = {"compact_at_tokens": 5000, "tiers": tiers(harness, cheap=cheap, strong=strong)}
    log, asked, _ = talk(harness, 20, rule("[assistant]", own), **settings)
    assert log.data("compaction/summary")[0]["model"].endswith(model)
    assert model != "digest" or "Question 1. → Some words" in str(log.data("compaction/summary")[0])
    assert "summary of the earlier" in texts(asked[-1])[1]


@pytest.mark.slow
def test_an_earlier_summary_survives_a_blank_one_and_attempts_are_bounded(harness):
    rules = [rule("[earlier summary]", " "), rule("[assistant]", "The first summary.")]
    log, asked, mock = talk(harness, 60, *rules, compact_at_tokens=5100)
    compactions = len(log.events("compaction/start"))
    assert 2 < compactions == len(mock.requests) - len(asked) < 15
    assert "The first summary." in texts(asked[-1])[1] and len(texts(asked[-1])[1]) < 3000
    assert str(log.events()).count("Some words in an answer. " * 10) == 60 * 4  # each answer once
    log.assert_rerun()


def test_one_long_turn_is_cut_between_steps_and_no_call_is_parted(harness):
    harness.write("big.txt", "A line of text.\n" * 100)
    harness.write("AGENTS.md", "Use tabs.")
    harness.configure(compact_at_tokens=6000, tiers=tiers(harness, cheap="- So far."))
    reads = [call("read", file_path="big.txt")] * 3
    mock = harness.mock([rule("The task", *[reads] * 20)], strict=False)
    harness.cli("run", "The task, to the letter.", "-m", "openai/mock", "--max-steps", 12, expect=4)
    assert mock.rejections == [] and len(harness.log().events("compaction/end")) > 1
    for request in mock.requests:
        assert b"The task, to the letter." in request.body and b"Use tabs." in request.body
        assert tokens(request) < 6000
    harness.log().assert_clean_audit()


@pytest.mark.parametrize(("times", "code"), [(1, 0), (None, 1)])
def test_a_provider_says_that_the_context_is_too_long(harness, times, code):
    talk(harness, 4, tiers=tiers(harness, cheap="- So far."))
    error = {"status": 400, "message": "prompt is too long: 201000 tokens", "times": times}
    mock = harness.mock([rule("Last", {"text": "Fits.", "error": error})], strict=False)
    assert (
        "conversation compacted" in harness.cli("resume", "last", "Last one.", expect=code).stderr
    )
    assert 2 <= len(mock.requests) <= 3 and len(mock.requests[1].body) < len(mock.requests[0].body)
    harness.log().assert_clean_audit()


@pytest.mark.slow
def test_a_kill_while_summing_up_loses_nothing(harness):
    talk(harness, 12, tiers=tiers(harness, cheap="- {hang: true}"))
    harness.configure(compact_at_tokens=4000, tiers=tiers(harness, cheap="- {hang: true}"))
    host = harness.spawn("resume", "last", "Question 12.")
    until(lambda: harness.log().events("compaction/start"))
    host.kill()
    host.wait()
    tiers(harness, cheap="- So far.")
    harness.cli("resume", "last")
    log = harness.log()
    assert [end.get("error") for end in log.data("compaction/end")] == ["interrupted", None]
    assert len(log.messages("user", "Question 12.")) == 1
    log.assert_clean_audit()


def test_a_summary_request_is_logged_retried_priced_and_can_be_rebuilt(harness):
    busy = {"status": 503, "retry_after": 0, "times": 1}
    summary = {"text": "Brief.", "usage": {"input": 1000}, "error": busy}
    prices = {"openai/mock": {"input": 2, "output": 0}}
    log, asked, mock = talk(
        harness, 20, rule("[assistant]", summary), compact_at_tokens=5000, prices=prices
    )
    sent = [request.json for request in mock.requests if request not in asked]
    rebuilt = [
        harness.cli("replay", log.id, "--at", event["seq"], "--json").json["body"]
        for event in log.events("summary-requested")
    ]
    assert rebuilt == sent and len(sent) == len(log.events("compaction/summary")) + 1
    assert [failed["retryInMs"] for failed in log.data("summary-failed")] == [0]
    assert log.data("compaction/summary")[0]["usage"]["costUsd"] == 0.002
    assert (len(log.requests()), log.summary.steps) == (1, 20)


def test_a_configured_price_beats_the_cost_that_is_reported_for_a_summary(harness):
    talk(harness, 12)
    usage = {"prompt_tokens": 1000, "completion_tokens": 0, "cost": 9}
    billed = [delta(content="Brief."), delta("stop"), data({"choices": [], "usage": usage}), DONE]
    harness.serve(RawServer(billed, says("Done.")))
    harness.configure(compact_at_tokens=4000, prices={"openai/mock": {"input": 2, "output": 0}})
    harness.cli("resume", "last", "Question 12.")
    assert harness.log().data("compaction/summary")[0]["usage"]["costUsd"] == 0.002


def test_usage_charges_a_summary_to_the_model_that_wrote_it(harness):
    talk(harness, 12)
    harness.mock([rule("[assistant]", "Brief."), rule("Question 12.", "Done.")])
    harness.configure(compact_at_tokens=4000, tiers={"cheap": "openai/small"})
    harness.cli("resume", "last", "Question 12.")
    rows = harness.cli("usage", "--by", "model", "--json").json["rows"]
    assert {row["key"]: row["requests"] for row in rows} == {"openai/mock": 13, "openai/small": 1}


def test_the_budget_stops_the_attempts_at_a_summary(harness):
    talk(harness, 12)
    mock = harness.mock([rule("[assistant]", {"text": " ", "usage": {"input": 10**6}})])
    prices = {f"openai/{name}": {"input": 2, "output": 0} for name in ("mock", "small")}
    harness.configure(compact_at_tokens=4000, prices=prices, tiers={"cheap": "openai/small"})
    paused = harness.cli("resume", "last", "Question 12.", "--budget", 1, "--json", expect=4).json
    assert (len(mock.requests), paused["status"]) == (1, "paused")
    harness.log().assert_clean_audit()

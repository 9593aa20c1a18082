"""No single step can leave a session stuck. The model sees less, and the log keeps all of it."""

import pytest

from support.harness import call, rule
from support.peers import Judge
from support.wire import MODELS

LINE = "A line of text, with enough words to fill it. " * 2 + "\n"


@pytest.fixture(autouse=True)
def summaries(harness):
    (harness.root / "cheap").write_text("- So far.")
    harness.configure(tiers={"cheap": f"script/{harness.root / 'cheap'}"})


def goes_on(harness, calls, window=128_000, model="openai/m", tells_window=True):
    script = [rule("So far.", "Done.", optional=True), rule("The task.", calls, "Done.")]
    mock = harness.mock(script, context_window=window)
    if not tells_window:
        mock.look_up = lambda path: None
    log = harness.drive("The task.", model=model)
    assert (mock.rejections, log.status, log.summary.answer) == ([], "completed", "Done.")
    assert b"The task." in mock.requests[-1].body
    assert bool(mock.overflows) != tells_window
    return mock, log


@pytest.mark.parametrize("model", MODELS.values())
def test_ten_large_reads_at_once(harness, model):
    for number in range(10):
        harness.write(f"{number}.txt", f"Start {number}\n{LINE * 800}")
    reads = [call("read", file_path=f"{number}.txt") for number in range(10)]
    mock, log = goes_on(harness, reads, 64_000, model)
    assert sum(len(result.text) for result in log.results) > 4 * 64_000
    assert not any("to fit the context window" in result.text for result in log.results)
    sent = mock.requests[-1].body.decode()
    assert all(f"Start {number}" in sent for number in range(10))
    assert sent.count("to fit the context window") == 10


@pytest.mark.parametrize("tells_window", [True, False])
@pytest.mark.parametrize("model", MODELS.values())
def test_a_write_of_600_kb(harness, model, tells_window):
    content = LINE * 6500
    write = call("write", file_path="big.txt", content=content)
    mock, log = goes_on(harness, [write], 12_000, model, tells_window)
    assert (harness.workspace / "big.txt").read_text() == content
    assert log.calls("write")[0].arguments["content"] == content
    assert b"big.txt" in mock.requests[-1].body


def test_so_many_calls_that_shortening_each_is_not_enough(harness):
    harness.write("a.txt", LINE * 5)
    mock = harness.mock(
        [rule("So far.", "Done."), rule("The task.", [call("read", file_path="a.txt")] * 150)],
        context_window=8000,
    )
    log = harness.drive("The task.", model="openai/m")
    assert (mock.faults(), log.status, len(log.results)) == ([], "completed", 150)
    assert b"The task." in mock.requests[-1].body


def test_a_shortened_request_is_rebuilt_from_the_log(harness):
    mock, log = goes_on(harness, [call("write", file_path="big.txt", content=LINE * 6500)])
    seq = log.events("assistant/message")[-1]["seq"] - 1
    assert harness.cli("replay", log.id, "--at", seq, "--json").json["body"] == (
        mock.requests[-1].json
    )
    log.assert_rerun()


@pytest.mark.interop
def test_dsh_resumes_a_log_with_a_window_and_a_shortened_step(harness):
    _, log = goes_on(harness, [call("write", file_path="big.txt", content=LINE * 900)], 16_000)
    log.assert_order("request/context", "shortened")
    Judge(harness).resume_twice(log.id)


@pytest.mark.parametrize(("reported", "compacts"), [(0, False), (15_500, True)])
def test_the_count_starts_from_the_last_reported_usage(harness, reported, compacts):
    """By its length the history fills half of the window, and by the server's count nearly all."""
    last = {"text": "Answer.", "usage": {"input": reported}}
    harness.mock([rule("Long", "Answer."), rule("Fourth", last)], context_window=16_000)
    log = None
    for prompt in (*[f"Long {LINE * 70}"] * 3, "Fourth", "Long no more."):
        log = harness.drive(prompt, session=log and log.id, model="openai/m")
    assert bool(log.events("compaction/summary")) == compacts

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
    assert mock.overflows == 0  # Ollama would not refuse such a request, but cut it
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


def test_hidden_reasoning_does_not_make_later_text_count_for_more(harness):
    harness.write("a.txt", LINE * 450)
    reads = [call("read", file_path="a.txt")] * 2
    first = {"calls": [call("glob", pattern="*")], "usage": {"input": 1500, "output": 9000}}
    second = {"calls": reads, "usage": {"input": 10_600, "output": 9000}}
    harness.run("Go.", [first, second, "Done."]).assert_no_event("shortened")


def test_a_report_above_a_configured_window_still_counts(harness):
    harness.configure(models={"openai/m": {"context_window": 16_000}})
    last = {"text": "Answer.", "usage": {"input": 16_500}}
    harness.mock([rule("[assistant]", "Sum."), rule("Long", "Answer."), rule("Fourth", last)])
    log = None
    for prompt in (*[f"Long {LINE * 70}"] * 3, "Fourth", "Long no more."):
        log = harness.drive(prompt, session=log and log.id, model="openai/m")
    log.assert_event("compaction/summary")


def test_a_long_task_stays_whole_through_compactions(harness):
    harness.write("a.txt", LINE * 100)
    task = f"The task. {LINE * 370} The middle. {LINE * 370}"
    script = [rule("The task.", *[call("read", file_path="a.txt")] * 9)]
    mock = harness.mock(script, context_window=32_000, strict=False)
    harness.drive(task, model="openai/m", max_steps=8).assert_event("compaction/summary")
    assert mock.overflows == 0 and all(b"The middle." in r.body for r in mock.requests)


def test_what_was_shortened_is_whole_again_in_a_larger_window(harness):
    harness.write("AGENTS.md", f"{LINE * 75} The middle. {LINE * 75}")
    small = harness.mock(["One."], context_window=4096)
    log = harness.drive("Go.", model="openai/m")
    large = harness.mock([rule("More.", "Two.")], context_window=32_000)
    harness.drive("More.", session=log.id)
    assert [b"The middle." in mock.requests[0].body for mock in (small, large)] == [False, True]


def test_shortening_keeps_the_thinking_that_came_before(harness):
    write = call("write", file_path="big.txt", content=LINE * 6500)
    look = {"reasoning": "Earlier thought.", "calls": [call("glob", pattern="*")]}
    mock = harness.mock([look, {"reasoning": "Later.", "calls": [write]}, look, "Done."])
    harness.drive("Go.", model="anthropic/m").assert_event("shortened")
    assert mock.faults() == [] and mock.requests[-1].body.count(b"Earlier thought.") == 2

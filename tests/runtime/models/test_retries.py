import asyncio
import signal
import socket

import pytest

from support.harness import until
from support.server import Server
from support.terminals import in_terminal
from support.wire import (
    DONE,
    RawServer,
    attempt,
    data,
    delta,
    event,
    fails,
    failure_of,
    refuses,
    says,
    then_hang_up,
    then_silence,
)
from wakeline.events.vocabulary import Route
from wakeline.runtime.agent import sender
from wakeline.runtime.models.base import Request
from wakeline.runtime.models.errors import RETRYABLE, TOO_LONG, ModelError
from wakeline.runtime.models.script import Script, ScriptedModel

USED = data({"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 2}})


@pytest.mark.parametrize(
    ("response", "code"),
    [
        (fails(429, retry_after="0"), "RATE_LIMIT"),
        (fails(529), "SERVER"),
        ([delta(content="Hal"), data({"error": {"message": "overloaded"}})], "SERVER"),
        ([delta(content="Hal")], "TRANSPORT"),
        (then_hang_up(delta(content="Hal")), "TRANSPORT"),
        ([b"data: <html>\n\n"], "SERVER"),
        ([delta("stop"), DONE], "EMPTY_RESPONSE"),
    ],
)
def test_a_passing_fault_is_retried_and_logged(harness, monkeypatch, response, code):
    monkeypatch.setattr(sender, "FIRST_DELAY", 0.01)
    harness.serve(RawServer(response, says("Whole.")))
    assert harness.cli("run", "Go.", "-m", "openai/m", "--json").json["answer"] == "Whole."
    log = harness.log()
    log.assert_clean_audit()
    assert [retry["failure"]["code"] for retry in log.data("llm/retry")] == [code]
    assert len(log.events("assistant/attempt")) == len(log.events("assistant/message")) == 1


def test_retry_after_is_obeyed_and_a_failed_attempt_is_counted(harness):
    broken = [USED, data({"error": {"message": "overloaded"}})]
    harness.serve(RawServer(broken, fails(429, retry_after="0.2"), [USED, *says("Hi.")]))
    assert harness.cli("run", "Go.", "-m", "openai/m", "--json").json["usage"]["input"] == 20
    log = harness.log()
    retry, started = log.events("llm/retry")[1], log.events("llm/retry-started")[1]
    assert retry["data"]["delayMs"] == 200
    assert started["time"] - retry["time"] >= 199


def test_an_error_event_from_anthropic_is_retried_with_its_usage(harness):
    start = data({"type": "message_start", "message": {"usage": {"input_tokens": 9}}})
    error = data({"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}})
    harness.serve(RawServer([start, error], fails(400)))
    summary = harness.cli("run", "Go.", "-m", "anthropic/m", "--json", expect=1).json
    assert summary["usage"]["input"] == 9
    assert harness.log().data("llm/retry")[0]["failure"]["status"] == 529


def test_retries_are_bounded(harness):
    mock = harness.mock([{"error": {"status": 503, "retry_after": 0}}])
    harness.cli("run", "Go.", "-m", "openai/m", expect=1)
    assert (len(mock.requests), harness.log().ends) == (6, ["error"])


@pytest.mark.parametrize(
    ("response", "said"),
    [
        (fails(400, "bad model"), "HTTP 400: bad model"),
        (fails(401, "wrong key dummy-key-0123"), "wrong key [key]; check OPENAI_API_KEY"),
        (fails(429, "insufficient_quota"), "HTTP 429"),
        (fails(429, retry_after="86400"), "HTTP 429"),
        (fails(200), "not an event stream"),
    ],
)
def test_what_waiting_will_not_cure_is_not_retried(harness, response, said):
    server = harness.serve(RawServer(response))
    assert said in harness.cli("run", "Go.", "-m", "openai/m", expect=1).stderr
    assert len(server.requests) == 1
    assert "dummy-key" not in str(harness.log().events())


def test_a_stream_that_goes_silent_times_out_with_its_usage(harness):
    server = harness.serve(RawServer(then_silence(delta(content="Hal"), USED)))
    with pytest.raises(ModelError) as caught:
        attempt(server.url)
    assert caught.value.failure.code == "TIMEOUT" in RETRYABLE
    assert caught.value.usage.input_tokens == 10


def test_a_server_that_stays_open_after_its_last_event_has_still_answered(harness):
    server = harness.serve(RawServer(then_silence(*says("Hi."))))
    assert attempt(server.url).content[0].text == "Hi."


def test_a_server_that_is_not_there_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(ModelError, match=r"127\.0\.0\.1:\d+: cannot connect"):
            attempt(f"http://127.0.0.1:{unused.getsockname()[1]}")


@pytest.mark.parametrize(
    ("message", "remedy"),
    [
        ("model 'qwen3:8b' not found", "run `ollama pull qwen3:8b`"),
        ("404 page not found", "usually ends in /v1"),
    ],
)
def test_the_two_404s_of_ollama_get_their_remedies(harness, message, remedy):
    assert failure_of(harness.serve(RawServer(fails(404, message))).url).message.endswith(remedy)


def test_text_streams_as_it_comes_and_is_kept_when_interrupted(harness):
    harness.serve(RawServer(then_silence(delta(content="So far"))))
    process = harness.spawn("run", "Go.", "-m", "openai/m")
    assert process.stdout.read(6) == b"So far"
    process.send_signal(signal.SIGINT)
    assert until(process.poll) == 130
    (reply,) = harness.log().data("assistant/message")
    assert (reply["message"]["content"][0]["text"], reply["interrupted"]) == ("So far", True)


def code_of(server, api="openai"):
    return failure_of(server.url, api).code


@pytest.mark.parametrize(
    "error",
    [
        {"message": "This model's maximum context length is 8192 tokens. However, you requested"},
        {"message": "Your input exceeds the context window of this model."},
        {"message": "Too much.", "code": "context_length_exceeded"},
        {"message": "prompt is too long: 213462 tokens > 200000 maximum"},
        {"message": "input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000"},
        {"message": "Provider returned error", "metadata": {"raw": "prompt is too long"}},
        {"message": "the input length exceeds the context length"},
        {"message": "prompt too long; exceeded max context length by 12 tokens"},
        {"message": "The prompt (length 9000) is longer than the maximum model length of 8192."},
        {"message": "request (9000 tokens) exceeds the available context size (8192 tokens)"},
        {"message": "Context size has been exceeded.", "code": 500},
        {"message": "You passed 9000 input tokens. However, the model's context length is only 8"},
        {"message": "the prompt is longer than the context length currently available"},
    ],
)
def test_a_context_that_is_too_long_is_named_also_in_mid_stream(harness, error):
    def rejects(_, exchange):
        exchange.send_json(400, {"error": error}, {})

    server = harness.serve(RawServer(rejects, [delta(content="Hal"), data({"error": error})]))
    assert code_of(server) == code_of(server) == TOO_LONG
    assert TOO_LONG not in RETRYABLE


def test_other_refusals_are_told_from_a_long_context(harness):
    event = {"type": "invalid_request_error", "message": "prompt is too long"}
    server = harness.serve(
        RawServer(
            fails(413, "Request Entity Too Large"),
            [data({"type": "error", "error": event})],
            fails(429, "input tokens per minute exceed the limit"),
            fails(400, "tools.0.name: string too long"),
        )
    )
    codes = [code_of(server, "anthropic") for _ in range(4)]
    assert codes == [TOO_LONG, TOO_LONG, "RATE_LIMIT", "INVALID_REQUEST"]


def test_a_script_can_say_that_the_context_is_too_long():
    model = ScriptedModel(Script.of([{"error": {"status": 400, "message": "prompt is too long"}}]))
    with pytest.raises(ModelError) as caught:
        asyncio.run(model.stream(Request(Route("script", "s"), "", (), ()), print))
    assert caught.value.failure.code == TOO_LONG


def test_the_real_cause_behind_a_routers_error_or_a_refusal_is_shown(harness):
    raw = '{"error": {"message": "tools.3: bad schema"}}'
    routed = {"message": "Provider returned error", "metadata": {"raw": raw, "provider_name": "X"}}
    details = {"category": "cyber", "explanation": "It looked like malware."}
    refusal = event("message_delta", delta={"stop_reason": "refusal", "stop_details": details})
    server = harness.serve(RawServer(refuses(400, {"error": routed}), [refusal]))
    assert "(X: tools.3: bad schema)" in failure_of(server.url).message
    assert "cyber: It looked like malware." in failure_of(server.url, "anthropic").message


def test_a_spending_cap_is_not_retried(harness):
    details = {"error_code": "enforced_spend_limit_reached"}
    error = {"type": "rate_limit_error", "message": "Limit reached.", "details": details}
    server = harness.serve(RawServer(refuses(429, {"type": "error", "error": error})))
    harness.drive("Go.", model="anthropic/m").assert_event(
        "turn/end", reason={"error": {"code": "QUOTA"}}
    )
    assert len(server.requests) == 1


@pytest.mark.parametrize("reason", ["eos", "function_call", "STOP"])
def test_other_servers_words_for_a_good_ending(harness, reason):
    server = harness.serve(RawServer([delta(content="Hi."), delta(reason), DONE]))
    assert attempt(server.url).content[0].text == "Hi."


@pytest.mark.slow
def test_silence_is_logged_once_and_a_slow_stream_is_not_silence(harness, monkeypatch):
    monkeypatch.setattr(sender, "SILENCE", 1)
    slow = dict.fromkeys(("reasoning", "text"), "Some words that come in pieces.") | {"pace": 0.1}
    harness.run("Go.", [slow]).assert_no_event("provider-silent")
    log = harness.run("Go.", [{"text": "Late.", "delay": 2.2}])
    log.assert_event("provider-silent", times=1, model="openai/mock")
    assert log.summary.answer == "Late."


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ({"error": {"status": 429, "retry_after": 90}}, " in 90.0 s"),
        pytest.param({"hang": True}, "has been silent for 15 s", marks=pytest.mark.interop),
    ],
)
def test_the_terminal_and_the_dashboard_say_why_there_is_no_reply_yet(harness, reply, said):
    server = Server(harness)
    in_terminal(harness, "run", "Go.", "-m", harness.script([reply])).expect_exact(said, 40)
    until(lambda: said in first_update(server, harness.log().id))


def first_update(server, session):
    with server.http.sse("/ui/stream", params={"id": session}) as updates:
        return next(update.data for update in updates if update.data)


@pytest.mark.parametrize("code", ["server_is_overloaded", "slow_down", "server_error"])
def test_a_passing_fault_inside_a_responses_stream_can_be_retried(harness, code):
    failed = event("response.failed", response={"error": {"code": code, "message": "Busy."}})
    assert code_of(harness.serve(RawServer([failed])), "responses") in RETRYABLE

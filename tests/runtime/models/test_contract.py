"""What every adapter must do. Each test runs once for each API, against the strict mock."""

import json
from itertools import pairwise, permutations

import pytest

from support.harness import call, rule
from support.sdk_types import mismatch, request_type
from support.wire import MODELS, RawServer, attempt, failure_of, then_hang_up
from wakeline.runtime.models.script import Said, Script
from wakeline.testing.dialects import Chat, Messages, Responses

DIALECTS = {"openai": Chat, "responses": Responses, "anthropic": Messages}
PATHS = {"openai": "/chat/completions", "responses": "/responses", "anthropic": "/messages"}
READS = [call("read", file_path="lib/a.txt"), call("read", file_path="missing")]
WORK = [{"reasoning": "I should look.", "text": "Looking.", "calls": READS}, "Seen."]


@pytest.fixture(params=MODELS)
def api(request, harness):
    harness.write("lib/a.txt", "caf\u00e9 \u2028 \U0001f600")
    harness.write("lib/AGENTS.md", "Deep rule.")  # it arrives as a user message after a result
    return request.param


def play(harness, api, script, **choices):
    mock = harness.mock(script)
    log = harness.drive("Go.", model=MODELS[api], **choices)
    assert mock.faults() == []
    return mock, log


def stream_of(api, reply):
    return list(DIALECTS[api]().stream({"model": "m"}, Script.of([reply]).choose([Said("", "")])))


def test_text_reasoning_calls_and_results_make_the_round_trip(harness, api):
    mock, log = play(harness, api, WORK)
    assert {request.path for request in mock.requests} == {f"/v1{PATHS[api]}"}
    content = log.data("assistant/message")[0]["message"]["content"]
    assert [block["type"] for block in content] == ["reasoning", "text", "tool-call", "tool-call"]
    assert [block["text"] for block in content[:2]] == ["I should look.", "Looking."]
    assert [(c.arguments, c.is_error) for c in log.calls()] == [
        ({"file_path": "lib/a.txt"}, False),
        ({"file_path": "missing"}, True),
    ]
    sent = json.dumps(mock.requests[1].json, ensure_ascii=False)
    for text in ("Go.", "I should look.", "Looking.", "caf\u00e9", "\U0001f600", "Deep rule."):
        assert text in sent
    assert (log.status, log.summary.answer) == ("completed", "Seen.")


@pytest.mark.slow
def test_bodies_match_the_types_of_the_official_sdk(harness, api):
    harness.configure(reasoning_effort="low", max_tokens=900)
    # Chat completions has no field for reasoning, so OpenAI's own server never sends any.
    first = WORK[0] | {"reasoning": ""} if api == "openai" else WORK[0]
    mock, log = play(harness, api, [first, "Seen."])
    again = harness.mock([rule("More.", "Again.")])
    harness.drive("More.", session=log.id)
    for request in [*mock.requests, *again.requests]:
        assert mismatch(request.json, request_type(api)) is None
    assert mismatch(request.json | {"stray": 1}, request_type(api))
    assert mismatch(request.json | {"tools": [{"name": 1}]}, request_type(api))


def test_each_request_extends_the_last_so_the_prompt_cache_holds(harness, api):
    mock, log = play(harness, api, [WORK[0], WORK[0], "Seen."])
    again = harness.mock([rule("More.", "Again.")])
    harness.drive("More.", session=log.id)
    for earlier, later in pairwise([*mock.requests, *again.requests]):
        assert later.body.startswith(earlier.body[:-2])


def test_a_request_is_rebuilt_from_the_log_byte_for_byte(harness, api):
    mock, log = play(harness, api, WORK)
    seq = log.events("assistant/message")[1]["seq"] - 1
    rebuilt = harness.cli("replay", log.id, "--at", seq, "--json").json["body"]
    assert rebuilt == mock.requests[1].json


def test_usage_keeps_the_cache_apart(harness, api):
    used = {"input": 7, "output": 3, "cache_read": 90, "cache_write": 5}
    _, log = play(harness, api, [{"text": "Hi.", "usage": used}])
    usage = log.summary.usage
    assert {name: getattr(usage, name) for name in used} == used


def test_a_reply_that_is_cut_off_fails_the_turn_and_the_next_goes_on(harness, api):
    _, log = play(harness, api, [{"reasoning": "Only thinking.", "cut_off": True}])
    assert log.ends == ["max-tokens"]
    assert harness.run("More.", [rule("More.", "Fine.")], session=log.id).status == "completed"


@pytest.mark.parametrize(
    ("status", "code", "requests"),
    [(400, "INVALID_REQUEST", 1), (401, "AUTH", 1), (429, "RATE_LIMIT", 6), (503, "SERVER", 6)],
)
def test_errors_are_named_and_only_passing_ones_retried(harness, api, status, code, requests):
    error = {"status": status, "message": "The cause.", "retry_after": 0}
    mock, log = play(harness, api, [{"error": error}])
    failure = log.data("turn/end")[0]["reason"]["error"]
    assert (failure["code"], len(mock.requests)) == (code, requests)
    assert "The cause." in failure["message"]


def test_an_overflow_is_recognised(harness, api):
    mock = harness.mock(["Never."], context_window=1)
    assert failure_of(mock.url, api).code == "CONTEXT_WINDOW_EXCEEDED"


def test_a_stream_may_be_split_at_any_byte(harness, api):
    whole = b"".join(stream_of(api, {"text": "a\u2028b \U0001f600", "calls": READS}))
    server = harness.serve(RawServer([bytes([byte]) for byte in whole]))
    text, *calls = attempt(server.url, api, 5).content
    assert text.text == "a\u2028b \U0001f600"
    assert [json.loads(c.arguments) for c in calls] == [read["arguments"] for read in READS]


def test_a_stream_that_ends_early_is_no_reply(harness, api):
    half = stream_of(api, {"text": "Some words that come in several pieces."})[:-4]
    server = harness.serve(RawServer(half, then_hang_up(*half)))
    assert [failure_of(server.url, api).code for _ in range(2)] == ["TRANSPORT"] * 2


def test_an_unknown_ending_is_a_named_failure(harness, api):
    good = {"openai": b'"stop"', "responses": b'"completed"', "anthropic": b'"end_turn"'}[api]
    stream = [piece.replace(good, b'"aborted"') for piece in stream_of(api, "Half an answer")]
    failure = failure_of(harness.serve(RawServer(stream)).url, api)
    assert (failure.code, "aborted" in failure.message) == ("SERVER", True)


def test_keep_alives_alone_time_out(harness, api):
    def pings(server):
        while True:
            yield b': keep-alive\n\ndata: {"type": "ping", "choices": []}\n\n'
            server.pause(0.02)

    server = harness.serve(RawServer(lambda mock, exchange: exchange.send_stream(pings(mock))))
    failure = failure_of(server.url, api, timeout=0.4)
    assert (failure.code, "only keep-alives for 0.8 s" in failure.message) == ("TIMEOUT", True)


def test_a_reply_without_end_is_stopped_at_the_limit(harness, api):
    pieces = stream_of(api, {"reasoning": "z" * 4_000_000})
    delta = next(piece for piece in pieces if b"zzz" in piece)

    def endless():
        yield from pieces[: pieces.index(delta)]
        while True:
            yield delta

    failure = failure_of(harness.serve(RawServer(endless())).url, api)
    assert (failure.code, "16 MiB" in failure.message) == ("REPLY_TOO_LARGE", True)


@pytest.mark.parametrize("apis", list(permutations(MODELS)), ids="-".join)
def test_a_session_changes_its_api_in_any_direction(harness, apis):
    harness.write("lib/a.txt", "A")
    session = None
    for turn, api in enumerate([*apis, apis[0]]):
        thinking = {"reasoning": f"Thought {turn}.", "calls": READS}
        mock = harness.mock([rule(f"Turn {turn}.", thinking, f"Answer {turn}.")])
        log = harness.drive(f"Turn {turn}.", session=session, model=MODELS[api])
        session = log.id
        assert (mock.faults(), log.summary.answer) == ([], f"Answer {turn}.")
        sent = mock.requests[-1].body.decode()
        assert all(f"Answer {n}." in sent for n in range(turn)) and f"Thought {turn}." in sent
        assert not any(f"Thought {n}." in sent for n in range(1, turn))  # another provider's


def test_responses_stores_nothing_and_gets_its_reasoning_back_after_a_resume(harness):
    _, log = play(harness, "responses", WORK)
    mock = harness.mock([rule("More.", "Again.")])
    harness.drive("More.", session=log.id)
    body = mock.requests[0].json
    assert (body["store"], body["stream"]) == (False, True)
    assert body["include"] == ["reasoning.encrypted_content"]
    (thought,) = [item for item in body["input"] if item.get("type") == "reasoning"]
    assert thought["encrypted_content"] and mock.faults() == []

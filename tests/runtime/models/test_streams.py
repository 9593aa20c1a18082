"""What real servers send, over real HTTP, through the real command."""

import json

import pytest

from support.harness import call
from support.wire import DONE, RawServer, data, delta, event, piece, says, then_hang_up
from wakeline.events.reader import Reader

A, B = '{"file_path": "a"}', '{"file_path": "b"}'
PARTIAL = '{"file_path": "made", "content": "hal'


def run(harness, *responses, model="openai/m", expect=0):
    server = harness.serve(RawServer(*responses))
    harness.cli("run", "Go.", "-m", model, expect=expect)
    harness.log().assert_clean_audit()
    return server, harness.log()


def block(index, start, *deltas):
    opened = event("content_block_start", index=index, content_block=start)
    return [opened, *(event("content_block_delta", index=index, delta=d) for d in deltas)]


def stop(reason):
    return [event("message_delta", delta={"stop_reason": reason}), event("message_stop")]


def anthropic_says(text):
    return [*block(0, {"type": "text", "text": text}), *stop("end_turn")]


@pytest.mark.parametrize(
    ("pieces", "arguments"),
    [
        pytest.param(
            [
                piece("", "read", index=0, id="c"),
                piece(A[:5], "", index=0, id=""),
                piece(A[5:], index=0, id=None),
            ],
            [A],
            id="id and name, then blanks",
        ),
        pytest.param([piece(A[:5], "read", index=0), piece(A[5:], index=0)], [A], id="no id"),
        pytest.param(
            [piece(part, "read", index=0, id="c") for part in (A[:5], A[5:], "")],
            [A],
            id="id and name repeated",
        ),
        pytest.param(
            [piece(A[:5], "read", index=0, id="c"), piece(A[5:], index=0, id="other")],
            [A],
            id="a new id on each piece",
        ),
        pytest.param(
            [
                piece(A, "read", index=0, id="c"),
                piece(B[:5], "read", index=0, id="d"),
                piece(B[5:], index=0),
            ],
            [A, B],
            id="all index 0",
        ),
        pytest.param([piece(A, "read", id="c"), piece(B, "read", id="d")], [A, B], id="no index"),
        pytest.param([piece(A, "read"), piece("", "read"), piece(B)], [A, B], id="neither"),
        pytest.param(
            [piece(A, "read", index=0, id="c"), piece(B, "read", index=1, id="c")],
            [A, B],
            id="one id twice",
        ),
        pytest.param(
            [piece(part, "read", index=0, id="c") for part in (A[:5], A[5:], A)],
            [A],
            id="the whole call again at the end",
        ),
        pytest.param([piece(A, "read", id=7)], [A], id="a number for an id"),
        pytest.param(
            [
                piece(A[:5], "read", index=0, id="c"),
                piece(B, "read", index=1, id="d"),
                piece(A[5:], index=0),
            ],
            [A, B],
            id="interleaved",
        ),
        pytest.param([piece(json.loads(A), "read", id="c")], [A.replace(" ", "")], id="an object"),
        pytest.param([piece("", "read", id="c")], ["{}"], id="no arguments"),
    ],
)
def test_calls_are_assembled(harness, pieces, arguments):
    _, log = run(harness, [*pieces, delta("tool_calls"), DONE], says("Done."))
    calls = log.data("tool/call")
    assert [(c["name"], c["arguments"]) for c in calls] == [("read", text) for text in arguments]
    assert len({c["callId"] for c in calls} - {""}) == len(arguments)


@pytest.mark.parametrize(
    "response",
    [
        *(
            [piece(PARTIAL, "write", id="c"), delta(r), DONE]
            for r in ("length", "tool_calls", "stop")
        ),
        [piece(PARTIAL, "write", id="c"), DONE],
        [piece(PARTIAL, "write", id="c")],
        [piece(PARTIAL, "write", id="c"), b'data: {"choi\n\n'],
        [piece("", "write", id="c"), delta("length"), DONE],
        then_hang_up(piece(PARTIAL, "write", id="c")),
    ],
)
def test_a_call_that_was_cut_off_is_never_run_and_the_model_is_told(harness, response):
    server, log = run(harness, response, says("Sorry."))
    assert not (harness.workspace / "made").exists()
    *_, asked, told = server.requests[1].json["messages"]
    assert asked["tool_calls"][0]["function"]["arguments"] == "{}"
    assert "cut off" in told["content"]
    assert log.results[0].is_error


@pytest.mark.parametrize("end", [stop("max_tokens"), stop("tool_use"), []])
def test_a_cut_off_call_from_anthropic(harness, end):
    start = {"type": "tool_use", "id": "c", "name": "write", "input": {}}
    cut = block(0, start, {"type": "input_json_delta", "partial_json": PARTIAL})
    server, _ = run(harness, [*cut, *end], anthropic_says("Sorry."), model="anthropic/m")
    assert not (harness.workspace / "made").exists()
    assert "cut off" in server.requests[1].json["messages"][-1]["content"][0]["content"]


def test_odd_characters_survive_a_stream_split_at_every_byte(harness):
    odd = "a\u2028b\u2029c\x85d \U0001f600"
    halves = [delta(content=half, ascii=True) for half in ("\ud83d", "\ude00", " \ud83d")]
    stream = b"".join([b": keep-alive\r\n\r\n", delta(content=odd), *halves, delta("stop"), DONE])
    server, log = run(harness, [bytes([byte]) for byte in stream], says("Again."))
    expected = f"{odd}\U0001f600 \ufffd"
    assert log.data("assistant/message")[0]["message"]["content"][0]["text"] == expected
    harness.cli("resume", "last", "More.")
    assert json.loads(server.requests[1].body.decode())["messages"][-2]["content"] == expected


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_unpaired_surrogates_and_nan_in_calls_leave_valid_requests(harness, provider):
    odd = ['{"file_path": "a", "content": "\\ud83d"}', '{"file_path": NaN}']
    mock = harness.mock([[{"name": "write", "arguments": text} for text in odd], "Done."])
    harness.cli("run", "caf\udce9", "-m", f"{provider}/m")
    assert mock.rejections == []
    assert (harness.workspace / "a").read_text() == "\ufffd"


def test_one_event_may_be_larger_than_a_mebibyte(harness):
    arguments = json.dumps({"file_path": "big", "content": "x" * 3_000_000})
    run(harness, [piece(arguments, "write", id="c"), delta("tool_calls"), DONE], says("Done."))
    assert (harness.workspace / "big").stat().st_size == 3_000_000


@pytest.mark.parametrize("provider", ["openai", "anthropic", "deepseek", "openrouter", "ollama"])
def test_each_provider_gets_its_key_and_reports_usage_apart_from_the_cache(harness, provider):
    mock = harness.mock(
        [{"text": "Hi.", "usage": {"input": 7, "output": 3, "cache_read": 90, "cache_write": 5}}]
    )
    summary = harness.cli("run", "Go.", "-m", f"{provider}/a/b", "--json").json
    assert summary["usage"] == {"input": 7, "output": 3, "cache_read": 90, "cache_write": 5}
    (request,) = mock.requests
    assert request.json["model"] == "a/b"
    if provider == "anthropic":
        assert (request.path, request.headers["x-api-key"]) == ("/v1/messages", "dummy-key-0123")
        assert request.json["cache_control"] == request.json["system"][0]["cache_control"]
    else:
        assert request.headers["authorization"] == "Bearer dummy-key-0123"


def replies(request):
    return [message for message in request.json["messages"] if message["role"] == "assistant"]


def test_deepseek_gets_reasoning_back_even_where_it_sent_none(harness):
    look = call("glob", pattern="*")
    mock = harness.mock([{"reasoning": "Hmm.", "calls": [look]}, look, "One.", "Two.", "Three."])
    harness.cli("run", "Go.", "-m", "deepseek/m")
    harness.cli("resume", "last", "More.")
    assert [m["reasoning_content"] for m in replies(mock.requests[-1])] == ["Hmm.", "", ""]
    harness.cli("resume", "last", "Elsewhere.", "-m", "openai/m")
    assert b"Hmm." not in mock.requests[-1].body
    assert b"reasoning_content" not in mock.requests[-1].body


def test_a_server_under_another_name_may_demand_reasoning_content_too(harness):
    def strict(server, exchange):
        if all("reasoning_content" in message for message in replies(server.requests[-1])):
            return exchange.send_stream(says("Done."))
        return exchange.send_json(400, {"error": {"message": "reasoning_content must be passed"}})

    _, log = run(harness, [piece(A, "read", id="c"), delta("tool_calls"), DONE], strict, strict)
    assert log.ends == ["completed"]


def test_openrouter_gets_its_reasoning_details_back_whole(harness):
    def thought(**detail):
        return delta(reasoning=detail.get("text"), reasoning_details=[{"index": 0, **detail}])

    sealed = {"type": "reasoning.encrypted", "data": "xyz", "index": 1}
    parts = [{"text": "Let "}, {"text": "me."}, {"signature": "sig"}]
    thoughts = [thought(type="reasoning.text", **part) for part in parts]
    usage = data({"choices": [], "usage": {"prompt_tokens": 1, "cost": 0.25}})
    first = [*thoughts, delta(reasoning_details=[sealed]), *says("One.")[:2], usage, DONE]
    server, log = run(harness, first, says("Two."), model="openrouter/m")
    assert log.data("assistant/message")[0]["usage"]["costUsd"] == 0.25
    harness.cli("resume", "last", "More.")
    signed = {"index": 0, "type": "reasoning.text", "text": "Let me.", "signature": "sig"}
    assert replies(server.requests[1])[0]["reasoning_details"] == [signed, sealed]


def test_signed_thinking_goes_back_unchanged_and_only_to_anthropic(harness):
    thinking = [
        *block(
            0,
            {"type": "thinking", "thinking": ""},
            {"type": "thinking_delta", "thinking": "Hmm."},
            {"type": "signature_delta", "signature": "sig"},
        ),
        *block(1, {"type": "redacted_thinking", "data": "xyz"}),
        *block(2, {"type": "text", "text": ""}, {"type": "text_delta", "text": "One."}),
    ]
    responses = [[*thinking, event("ping"), *stop("end_turn")], anthropic_says("Two."), says("3.")]
    server, _ = run(harness, *responses, model="anthropic/m")
    harness.cli("resume", "last", "More.")
    assert replies(server.requests[1])[0]["content"] == [
        {"type": "thinking", "thinking": "Hmm.", "signature": "sig"},
        {"type": "redacted_thinking", "data": "xyz"},
        {"type": "text", "text": "One."},
    ]
    harness.cli("resume", "last", "Elsewhere.", "-m", "openai/m")
    assert replies(server.requests[2])[0] == {"role": "assistant", "content": "One."}


def test_ids_that_another_server_reused_are_made_unique_for_anthropic(harness):
    same_id = [piece(A, "read", id="functions.read:0"), delta("tool_calls"), DONE]
    run(harness, same_id, same_id, says("Done."))
    mock = harness.mock([{"when": "More.", "replies": ["Fine."]}])
    harness.cli("resume", "last", "More.", "-m", "anthropic/m")
    assert mock.rejections == []
    assert b"functions.read" not in mock.requests[0].body


@pytest.mark.parametrize(
    ("tier", "usd", "estimated"), [("batch", 0.3, False), ("priority", 0.6, True)]
)
def test_the_reported_tier_and_cache_lifetime_set_the_price(harness, tier, usd, estimated):
    usage = {"cache_creation_input_tokens": 100_000, "service_tier": tier}
    usage["cache_creation"] = {"ephemeral_1h_input_tokens": 100_000}
    response = [event("message_start", message={"usage": usage}), *anthropic_says("Hi.")]
    _, log = run(harness, response, model="anthropic/claude-sonnet-4-5")
    (logged,) = (e.data.usage for e in Reader(log.path) if e.type == "assistant/message")
    assert (logged.cost_usd, logged.estimated, logged.service_tier) == (usd, estimated, tier)

"""`export --format otlp`. tests/interop/test_exports.py sends to a real collector."""

import json
import socket
import sys

import pytest

from support import exports, field, transcripts
from support.exports import BARE, KEY, spans_in, trace
from support.logs import assistant, opening, stored


@pytest.fixture
def collector(harness):
    harness.env["OTEL_EXPORTER_OTLP_PROTOCOL"] = "http/json"
    exports.family(harness)
    with exports.collecting() as server:
        yield server


@pytest.fixture
def protobuf(harness, collector):
    del harness.env["OTEL_EXPORTER_OTLP_PROTOCOL"]
    return pytest.importorskip("opentelemetry.proto.collector.trace.v1.trace_service_pb2")


def send(harness, url, session="top", **options):
    return harness.cli("export", session, "--format", "otlp", "--endpoint", url, **options)


def drawn(spans, parent=None, depth=0):
    below = [span for span in spans if span.get("parentSpanId") == parent]
    return [
        line
        for span in below
        for line in (" " * depth + span["name"], *drawn(spans, span["spanId"], depth + 1))
    ]


def test_a_child_nests_under_its_call(harness):
    spans = trace(harness, exports.family(harness))
    assert drawn(spans) == [
        "session dsh",
        " invoke_agent dsh",
        "  chat m1",
        "  execute_tool peek",
        "   subagent dsh",
        "    invoke_agent dsh",
        "     chat m1",
        "     execute_tool peek",
        "  execute_tool peek",
    ]
    _, turn, chat, scouted, failed, *_ = spans
    times = [(s["startTimeUnixNano"][:-6], s["endTimeUnixNano"][:-6]) for s in (turn, chat, failed)]
    assert times == [("1000", "1300"), ("1000", "1100"), ("1150", "1160")]
    assert {key: chat[key] for key in chat if key.startswith(("gen_ai.usage", "wakeline"))} == {
        "gen_ai.usage.input_tokens": 123,
        "gen_ai.usage.output_tokens": 10,
        "gen_ai.usage.cache_read.input_tokens": 20,
        "gen_ai.usage.cache_creation.input_tokens": 3,
        "wakeline.cost_usd": 0.25,
    }
    assert "status" not in scouted and failed["status"] == {"code": 2, "message": "TOOL_FAILED"}


def test_ids_are_the_same_each_time_and_differ_between_sessions(harness):
    first = trace(harness, exports.family(harness))
    assert trace(harness, "top") == first and len({span["traceId"] for span in first}) == 1
    other = trace(harness, exports.compacted(harness))
    assert len({span["spanId"] for span in first + other}) == len(first + other)
    assert other[0]["traceId"] != first[0]["traceId"]


def test_content_is_left_out_unless_asked_for_and_is_then_masked(harness):
    log = exports.family(harness, f"Use {BARE} and {KEY}", f'DEPLOY_TOKEN="{BARE}"')
    words = ["Use ", "Be good.", "Top speaks.", "Scouted.", "No such thing.", "DEPLOY_TOKEN"]
    plain, spans = trace(harness, log, "--no-mask"), trace(harness, log, "--with-content")
    assert [word for word in words if word in json.dumps(plain)] == []
    assert [word for word in (*words, BARE, KEY) if word in json.dumps(spans)] == words
    asked = [{"role": "user", "parts": [{"type": "text", "content": "Use [secret] and [secret]"}]}]
    assert json.loads(spans[2]["gen_ai.input.messages"]) == asked


@pytest.mark.parametrize(
    ("make", "costs"), [(exports.compacted, [0.25, 0.5, 0.125]), (exports.forked, [0.25])]
)
def test_each_paid_request_is_one_span(harness, make, costs):
    chats = [span for span in trace(harness, make(harness)) if span["name"].startswith("chat")]
    assert [span["wakeline.cost_usd"] for span in chats] == costs


@pytest.mark.slow
@pytest.mark.parametrize("case", field.CASES)
def test_the_traces_of_each_field_case_add_up_to_its_usage(harness, case):
    _, flags = field.install(harness, case)
    roots = [s for s in harness.cli("ls", "--json", *flags).json if not s["parent"]]
    chats = []
    for root in roots:
        first, *others = spans = trace(harness, root["path"])
        ids = {span["spanId"] for span in spans}
        assert "parentSpanId" not in first and {span["parentSpanId"] for span in others} <= ids
        chats += [span for span in spans if "gen_ai.usage.output_tokens" in span]
    total = harness.cli("usage", "--json", *flags).json["total"]
    assert sum(chat["gen_ai.usage.output_tokens"] for chat in chats) == total["usage"]["output"]
    assert sum(c.get("wakeline.cost_usd", 0) for c in chats) == pytest.approx(total["priced_usd"])


def test_a_workers_transcript_nests_under_its_call_and_is_paid_for_once(harness):
    spans = trace(harness, exports.with_worker(harness))
    (worker,) = (span for span in spans if span["name"] == "session claude-code")
    (holder,) = (span for span in spans if span["spanId"] == worker["parentSpanId"])
    counted = [span for span in spans if "gen_ai.usage.input_tokens" in span]
    assert holder["gen_ai.tool.call.id"] == "b"
    assert [span["wakeline.cost_usd"] for span in counted] == [0.25, 2]


def test_parallel_subagents_of_claude_code_nest_under_their_own_calls(harness):
    t = transcripts
    rows = [t.typed("Go."), t.use("r1", "first", "Task"), t.use("r1", "second", "Task")]
    for second, (call, agent) in enumerate([("second", "b2"), ("first", "a1")], 1):
        when = f"2026-03-01T10:00:0{second}.000Z"
        rows.append(t.outcome(call, "Seen.", toolUseResult={"agentId": agent}, timestamp=when))
    log = t.at_home(harness, rows)
    for agent in ("a1", "b2"):
        own = [t.typed("Look.", isSidechain=True, agentId=agent)]
        t.saved(log.with_suffix("") / f"subagents/agent-{agent}.jsonl", own)
    spans = {span["spanId"]: span for span in trace(harness, log)}
    children = (span for span in spans.values() if span["name"].startswith("subagent"))
    assert {
        child["gen_ai.conversation.id"]: spans[child["parentSpanId"]]["gen_ai.tool.call.id"]
        for child in children
    } == {"agent-a1": "first", "agent-b2": "second"}


def test_odd_values_fit_in_protobuf(harness, collector, protobuf):
    flags = ("--format", "otlp", "--with-content", "--endpoint", collector.url)
    harness.cli("export", exports.with_odd_values(harness), *flags)
    sent = protobuf.ExportTraceServiceRequest.FromString(collector.seen[0][2])
    spans = sent.resource_spans[0].scope_spans[0].spans
    assert len(spans) == 11 and all(s.start_time_unix_nano <= s.end_time_unix_nano for s in spans)


def test_a_repeated_seq_gives_two_spans_with_their_own_costs(harness):
    replies = [
        assistant(text, **exports.paid(usd)) | {"seq": 4} for text, usd in [("a", 1), ("b", 2)]
    ]
    spans = trace(harness, stored(harness, [*opening(), *replies]), expect=None)
    assert len({span["spanId"] for span in spans}) == len(spans)
    assert [span["wakeline.cost_usd"] for span in spans[2:]] == [1, 2]


def test_a_damaged_log_is_an_error_in_the_trace_too(harness):
    root, *others = trace(harness, exports.damaged(harness), expect=1)
    assert (root["error.type"], root["wakeline.session.damage"], len(others)) == ("damaged", 1, 3)


@pytest.mark.slow
def test_a_run_has_its_task_under_a_node(harness):
    lines = drawn(trace(harness, exports.run(harness).id))
    assert lines[:3] == ["run wakeline", " invoke_workflow flow", "  node build"]
    assert "     execute_tool write" in lines
    assert lines[-2:] == ["  node check", "   execute_tool bash"]


@pytest.mark.parametrize("path", ["", "/", "/v1/traces"])
def test_it_sends_what_it_would_write_with_the_standard_variables(harness, collector, path):
    harness.env["OTEL_EXPORTER_OTLP_HEADERS"] = "Authorization=Bearer%20a=b, x-team = blue"
    harness.env |= {"OTEL_SERVICE_NAME": "agents", "OTEL_RESOURCE_ATTRIBUTES": "team=blue"}
    ran = send(harness, collector.url + path)
    assert ran.stdout == "" and f"sent 9 spans to {collector.url}/v1/traces" in ran.stderr
    ((where, headers, body),) = collector.seen
    assert (where, headers["authorization"], headers["x-team"]) == (
        "/v1/traces",
        "Bearer a=b",
        "blue",
    )
    assert spans_in(json.loads(body)) == trace(harness, "top")
    resource = json.loads(body)["resourceSpans"][0]["resource"]["attributes"]
    assert [entry["value"]["stringValue"] for entry in resource] == ["agents", "blue"]


def test_a_variable_alone_sends_nothing(harness, collector):
    harness.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = collector.url
    assert len(trace(harness, "top")) == 9 and collector.seen == []


def test_it_sends_protobuf_by_default(harness, collector, protobuf):
    send(harness, collector.url)
    ((_, headers, body),) = collector.seen
    sent = protobuf.ExportTraceServiceRequest.FromString(body).resource_spans[0].scope_spans[0]
    assert headers["content-type"] == "application/x-protobuf"
    assert [(s.trace_id.hex(), s.span_id.hex(), s.parent_span_id.hex()) for s in sent.spans] == [
        (s["traceId"], s["spanId"], s.get("parentSpanId", "")) for s in trace(harness, "top")
    ]
    partly = {"rejected_spans": 2, "error_message": "too old"}
    answer = protobuf.ExportTraceServiceResponse(partial_success=partly).SerializeToString()
    collector.answers = [(200, answer)]
    assert "rejected 2 of the spans: too old" in send(harness, collector.url, expect=1).stderr


def test_a_long_trace_goes_in_batches_and_a_failure_says_how_far_it_got(harness, collector):
    log = stored(harness, [*opening(), assistant(calls=map(str, range(600)))])
    collector.answers = [(200, b"{}"), (400, b"full")]
    assert "it had taken 512 spans" in send(harness, collector.url, log, expect=1).stderr
    assert [len(spans_in(json.loads(body))) for *_, body in collector.seen] == [512, 91]


@pytest.mark.parametrize(
    ("answers", "says"),
    [
        ([(401, b"bad key hunter2hunter2")], "answered 401 bad key [secret]"),
        ([(302, b"")], "answered 302"),
        ([(503, b"")] * 3, "answered 503"),
        ([(200, b"<html>Sign in</html>")], "its answer is not OTLP"),
        ([(200, b'{"partialSuccess": {"rejectedSpans": "1"}}')], "rejected 1 of the spans"),
    ],
)
def test_a_refusal_is_an_error(harness, collector, answers, says):
    harness.env["OTEL_EXPORTER_OTLP_TRACES_HEADERS"] = "authorization=Bearer hunter2hunter2"
    collector.answers = list(answers)
    assert says in send(harness, collector.url, expect=1).stderr
    assert len(collector.seen) == len(answers)


def test_a_busy_collector_is_asked_again(harness, collector):
    collector.answers = [(429, b"")]
    send(harness, collector.url)
    first, second = collector.seen
    assert first[2] == second[2]


@pytest.mark.parametrize("is_listening", [False, True])
def test_a_closed_or_silent_collector_is_an_error(harness, collector, is_listening):
    harness.env["OTEL_EXPORTER_OTLP_TIMEOUT"] = "100"
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if is_listening:
            held.listen()
        ran = send(harness, f"http://me:hunter2@127.0.0.1:{held.getsockname()[1]}", expect=1)
    assert "cannot send to http://127.0.0.1:" in ran.stderr and "hunter2" not in ran.stderr


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("HEADERS", "hunter2"),
        ("HEADERS", "a=hunter2%0D%0Ab: c"),
        ("PROTOCOL", "grpc"),
        ("TIMEOUT", "10s"),
    ],
)
def test_a_bad_variable_is_named_and_nothing_is_sent(harness, collector, name, value):
    harness.env[f"OTEL_EXPORTER_OTLP_{name}"] = value
    said = send(harness, collector.url, expect=2).stderr
    assert f"OTEL_EXPORTER_OTLP_{name}" in said and "hunter2" not in said and not collector.seen


def test_a_missing_extra_says_how_to_install_it(harness, collector, monkeypatch):
    del harness.env["OTEL_EXPORTER_OTLP_PROTOCOL"]
    monkeypatch.setitem(sys.modules, "opentelemetry.proto.collector.trace.v1", None)
    assert "pip install '.[otlp]'" in send(harness, collector.url, expect=2).stderr


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        (["top", "--format", "otlp", "--endpoint", "127.0.0.1"], "must start with http://"),
        (["top", "--format", "otlp", "--endpoint", "x", "-o", "a"], "not both"),
        (["top", "--format", "atif", "--with-content"], "are for --format otlp"),
        (["top", "--format", "otlp", "--since", "1d"], "either them or SESSION"),
        (["--format", "otlp"], "name a SESSION"),
    ],
)
def test_flags_that_do_not_fit_are_refused(harness, flags, says):
    exports.family(harness)
    assert says in harness.cli("export", *flags, expect=2).stderr

"""Providers' addresses, headers and bodies, and the settings that differ by model."""

import json

import pytest

from support.harness import call, rule
from support.wire import DONE, MODELS, RawServer, data, delta, fails, piece, says
from wakeline.runtime.config import loader


def provider_of(harness, monkeypatch, name, **env):
    for variable in ("OPENAI_BASE_URL", "AZURE_BASE_URL", "GEMINI_BASE_URL"):
        monkeypatch.delenv(variable, raising=False)
    for variable, value in env.items():
        monkeypatch.setenv(variable, value)
    provider = loader.load(harness.home, None).config.providers[name]
    return provider.api, provider.base_url


@pytest.mark.parametrize(
    ("address", "api"),
    [
        ("", "responses"),
        ("https://api.openai.com/v1/", "responses"),
        ("https://eu.api.openai.com/v1", "responses"),
        ("http://127.0.0.1:8080/v1", "openai"),
        ("https://api.openai.com.example.invalid/v1", "openai"),
    ],
)
def test_openai_uses_responses_only_at_its_own_address(harness, monkeypatch, address, api):
    assert provider_of(harness, monkeypatch, "openai", OPENAI_BASE_URL=address)[0] == api


@pytest.mark.parametrize(
    ("settings", "api"),
    [
        ({"api": "openai"}, "openai"),
        ({"base_url": "http://127.0.0.1:1/v1"}, "openai"),
        ({"base_url": "http://127.0.0.1:1/v1", "api": "responses"}, "responses"),
        ({"timeout_sec": 9}, "responses"),
    ],
)
def test_the_config_decides_before_the_address(harness, monkeypatch, settings, api):
    harness.configure(providers={"openai": settings})
    assert provider_of(harness, monkeypatch, "openai")[0] == api


def test_gemini_and_azure_are_built_in(harness, monkeypatch):
    gemini = "https://generativelanguage.googleapis.com/v1beta/openai"
    assert provider_of(harness, monkeypatch, "gemini") == ("openai", gemini)
    azure = provider_of(harness, monkeypatch, "azure", AZURE_BASE_URL="https://r.example.invalid/")
    assert azure == ("responses", "https://r.example.invalid/openai/v1")
    assert "AZURE_BASE_URL" in harness.cli("run", "Go.", "-m", "azure/m", expect=2).stderr
    assert "GEMINI_API_KEY" in harness.cli("run", "Go.", "-m", "gemini/m", expect=2).stderr


def test_gemini_gets_its_signatures_back_and_a_stand_in_for_other_models_calls(harness):
    log = harness.run("Go.", [call("glob", pattern="*"), "One."])
    signed = {"google": {"thought_signature": "sig"}}
    look = [piece('{"pattern": "*"}', "glob", id="g", extra_content=signed), delta("stop"), DONE]
    server = harness.serve(RawServer(look, says("Two.")))
    harness.drive("More.", session=log.id, model="gemini/m")
    calls = [c for m in server.requests[1].json["messages"] for c in m.get("tool_calls", ())]
    assert [c["extra_content"]["google"]["thought_signature"] for c in calls] == [
        "skip_thought_signature_validator",
        "sig",
    ]


@pytest.mark.parametrize("api", MODELS)
def test_headers_and_extra_body_are_sent_and_no_secret_is_kept(harness, api):
    refusal = {"error": {"status": 400, "message": "bad s3cret-value"}}
    mock = harness.mock([call("bash", command="env"), refusal])
    gateway = {
        "api": api,
        "base_url": f"{mock.url}/v1",
        "headers": {"X-Team": "blue", "Authorization": "Token ${GATE}"},
        "extra_body": {"top_k": 5, "metadata": {"user_id": "u"}},
    }
    harness.configure(providers={"gateway": gateway})
    harness.env["GATE"] = "s3cret-value"
    log = harness.drive("Go.", model="gateway/m")
    headers, body = mock.requests[0].headers, mock.requests[0].json
    assert (headers["x-team"], headers["authorization"]) == ("blue", "Token s3cret-value")
    assert (body["top_k"], body["metadata"]) == (5, {"user_id": "u"})
    assert "bad [key]" in log.summary.detail and "PATH=" in log.results[0].text
    assert "s3cret" not in json.dumps(log.events()) + harness.cli("config").stdout


def test_a_credential_that_is_written_out_is_not_shown_or_logged(harness):
    harness.configure(providers={"openai": {"headers": {"Authorization": "Bearer s3cret-value"}}})
    harness.serve(RawServer(fails(401, "bad s3cret-value")))
    shown = harness.cli("config").stdout + harness.cli("config", "--json").stdout
    assert "s3cret" not in json.dumps(harness.drive("Go.", model="openai/m").events()) + shown


def test_a_null_in_extra_body_removes_a_field(harness):
    harness.configure(providers={"openai": {"extra_body": {"stream_options": None}}})
    mock = harness.mock(["Hi."])
    harness.drive("Go.", model="openai/m")
    assert "stream_options" not in mock.requests[0].json


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"headers": {"X-Key": "${UNSET}"}}, "export UNSET="),
        ({"headers": {"X-Key": "${open"}}, "written as ${NAME}"),
        ({"headers": {"X-Key": "a\r\nX-Other: b"}}, "one line"),
        ({"headers": {"X Key": "a"}}, "cannot have a header named 'X Key'"),
        ({"headers": {"X-Key": "$GATE"}}, "written as ${NAME}"),
        ({"headers": {"X-A": "a", "X-Version": 2}}, "`providers.openai.headers.X-Version`"),
        ({"context_window": 32}, "`providers.openai.context_window`"),
        ({"extra_body": {"user": "${GATE}"}}, "not in extra_body"),
        ({"extra_body": {"model": "other"}}, "cannot set `model`"),
        ({"extra_body": {"messages": []}}, "cannot set `messages`"),
    ],
)
def test_bad_settings_are_named_before_anything_is_logged(harness, settings, said):
    harness.mock([])
    harness.configure(providers={"openai": settings})
    assert said in harness.cli("run", "Go.", "-m", "openai/m", expect=2).stderr
    assert harness.logs() == []


def first_body(harness, model, **settings):
    harness.configure(**settings)
    mock = harness.mock(["Hi."])
    harness.drive("Go.", model=model)
    return mock.requests[0].json


def test_effort_and_max_tokens_are_set_for_each_model(harness):
    models = {
        "deepseek/*": {"max_tokens": 700},
        "deepseek/cheap": {"reasoning_effort": "default"},
        "deepseek/plain": {"reasoning_effort": "low", "max_tokens": "default"},
    }
    settings = {"reasoning_effort": "high", "max_tokens": 900, "models": models}
    names = ("ollama/m", "deepseek/cheap", "deepseek/plain")
    bodies = [first_body(harness, name, **settings) for name in names]
    assert [(body.get("reasoning_effort"), body.get("max_tokens")) for body in bodies] == [
        ("high", 900),
        (None, 700),
        ("low", None),
    ]


@pytest.mark.parametrize(
    ("model", "absent", "present"),
    [
        ("anthropic/claude-haiku-4-5", ["thinking", "output_config"], {}),
        ("anthropic/claude-3-5-haiku-20241022", ["thinking"], {"max_tokens": 8192}),
        ("anthropic/claude-sonnet-4-6", [], {"output_config": {"effort": "high"}}),
        ("azure/gpt-4.1", ["reasoning", "include"], {}),
        ("azure/gpt-5.4", [], {"reasoning": {"effort": "high", "summary": "auto"}}),
    ],
)
def test_a_known_model_is_sent_nothing_that_it_refuses(harness, model, absent, present):
    body = first_body(harness, model, reasoning_effort="high")
    assert not body.keys() & absent and {key: body[key] for key in present} == present


def test_a_reasoning_model_gets_max_completion_tokens_from_any_provider(harness):
    body = first_body(harness, "openrouter/openai/gpt-5.4", max_tokens=900)
    assert (body["max_completion_tokens"], "max_tokens" in body) == (900, False)


@pytest.mark.parametrize(
    ("model", "refusal", "key", "value"),
    [
        ("anthropic/m", "max_tokens: 32000 > 8192, which is the maximum", "max_tokens", 8192),
        ("anthropic/m", "adaptive thinking is not supported on this model", "thinking", None),
        ("ollama/m", '"m" does not support thinking', "reasoning_effort", None),
        ("azure/m", "Encrypted content is not supported with this model.", "include", None),
    ],
)
def test_a_refused_field_is_corrected_once_and_stays_so(harness, model, refusal, key, value):
    harness.configure(reasoning_effort="high")
    error = {"status": 400, "message": refusal, "times": 1}
    mock = harness.mock([rule("Go.", {"text": "One.", "error": error}), rule("More.", "Two.")])
    log = harness.drive("More.", session=harness.drive("Go.", model=model).id)
    refused, *accepted = (request.json for request in mock.requests)
    assert refused[key] != value and [body.get(key) for body in accepted] == [value] * 2
    seq = log.events("assistant/message")[0]["seq"] - 1
    assert harness.cli("replay", log.id, "--at", seq, "--json").json["body"] == accepted[0]


def test_a_misspelt_effort_is_an_error_and_is_not_dropped(harness):
    harness.configure(reasoning_effort="hihg")
    refusal = "Unsupported value: 'reasoning_effort'. Supported values are: 'low' and 'high'."
    server = harness.serve(RawServer(fails(400, refusal)))
    assert refusal in harness.drive("Go.", model="openai/m").summary.detail
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("usage", "cost"),
    [
        ({"cost": 0.05, "is_byok": True, "cost_details": {"upstream_inference_cost": 1}}, 1.05),
        ({"cost": 1, "is_byok": False, "cost_details": {"upstream_inference_cost": 1}}, 1),
        ({"cost": 0.05, "is_byok": True}, None),
    ],
)
def test_openrouter_with_the_users_own_key_costs_the_upstream_price_too(harness, usage, cost):
    used = data({"choices": [], "usage": {"prompt_tokens": 1} | usage})
    harness.serve(RawServer([used, *says("Hi.")]))
    assert harness.drive("Go.", model="openrouter/m").summary.cost_usd == cost


def test_geminis_thinking_is_paid_for_as_output(harness):
    harness.configure(prices={"gemini/m": {"input": 0, "output": 1000}})
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 1010}
    harness.serve(RawServer([data({"choices": [], "usage": usage}), *says("Hi.")]))
    summary = harness.drive("Go.", model="gemini/m").summary
    assert (summary.usage.output, summary.cost_usd) == (1000, 1)

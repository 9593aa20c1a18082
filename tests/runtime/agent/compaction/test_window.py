"""The context window is learnt from the server, and the user hears when it is too small."""

import pytest

from support.harness import call
from support.wire import RawServer, data, fails, says
from wakeline.runtime.models.script import Script
from wakeline.testing.mock import MockServer


class Documents(MockServer):
    """A model server that answers lookups with these documents, by path."""

    def __init__(self, documents, *replies):
        super().__init__(Script.of(list(replies or ["Hi."])))
        self.documents = documents

    def look_up(self, path):
        return self.documents.get(path)


def ollama(tokens):
    return {"/api/ps": {"models": [{"name": "m:latest", "context_length": tokens}]}}


def listing(**fields):
    return {"/v1/models": {"data": [{"id": "other", "max_model_len": 1}, {"id": "m"} | fields]}}


def llama_cpp(tokens):
    return listing() | {"/props": {"default_generation_settings": {"n_ctx": tokens}}}


def windows(log):
    return [context.get("contextWindow") for context in log.data("request/context")]


@pytest.mark.parametrize(
    ("provider", "documents"),
    [
        ("ollama", ollama(40_000)),
        ("openai", ollama(40_000)),
        ("openai", llama_cpp(40_000)),
        ("anthropic", llama_cpp(40_000)),
        ("openai", listing(max_model_len=40_000)),
        ("openrouter", listing(context_length=40_000)),
    ],
)
def test_each_server_tells_its_window_and_nothing_is_said_if_it_is_enough(
    harness, caplog, provider, documents
):
    server = harness.serve(Documents(documents))
    assert windows(harness.drive("Go.", model=f"{provider}/m")) == [40_000]
    assert (len(server.requests), "window" in caplog.text) == (1, False)


@pytest.mark.parametrize(
    "documents",
    [{}, {"/v1/models": [1], "/props": "x", "/api/ps": {"models": 3}}, llama_cpp("8k"), ollama(-1)],
)
def test_a_failed_lookup_is_no_error(harness, documents):
    harness.serve(Documents(documents))
    log = harness.drive("Go.", model="openai/m")
    assert (log.status, windows(log)) == ("completed", [])


def test_a_price_does_not_hide_the_catalogs_window(harness):
    harness.configure(prices={"anthropic/claude-haiku-4-5": {"input": 1, "output": 1}})
    harness.serve(Documents({}))
    assert windows(harness.drive("Go.", model="anthropic/claude-haiku-4-5")) == [200_000]


@pytest.mark.parametrize(("configured", "used"), [(20_000, 20_000), (90_000, 40_000)])
def test_the_config_can_only_lower_what_the_server_says(harness, configured, used):
    harness.configure(models={"openai/m": {"context_window": configured}})
    harness.serve(Documents(llama_cpp(40_000)))
    assert windows(harness.drive("Go.", model="openai/m")) == [used]


@pytest.mark.parametrize(
    ("provider", "documents", "setting"),
    [
        ("ollama", ollama(2048), "OLLAMA_CONTEXT_LENGTH"),
        ("openai", llama_cpp(2048), "--ctx-size"),
        ("openai", listing(max_model_len=2048), "--max-model-len"),
    ],
)
def test_a_window_too_small_for_the_prompt_and_tools_names_its_setting(
    harness, provider, documents, setting
):
    harness.write("AGENTS.md", "A rule to follow.\n" * 200)
    harness.serve(Documents(documents))
    said = harness.cli("run", "Go.", "-m", f"{provider}/m").stderr
    assert said.count(setting) == 1 and "2,048" in said


def test_usage_that_shows_a_cut_request_is_reported_but_fails_nothing(harness, caplog):
    used = data({"choices": [], "usage": {"prompt_tokens": 4096, "completion_tokens": 2}})
    harness.serve(RawServer([used, *says("Hi.")]))
    assert harness.drive("Long. " * 9000, model="ollama/m").status == "completed"
    assert "counted 4,096 tokens" in caplog.text and "OLLAMA_CONTEXT_LENGTH" in caplog.text


def test_a_script_may_report_any_usage(harness, caplog):
    model = harness.script([{"text": "Hi.", "usage": {"input": 5}}])
    harness.drive("Long. " * 9000, model=model)
    assert "counted" not in caplog.text


def test_the_window_is_learnt_from_a_refusal(harness):
    harness.write("big.txt", "A line of text.\n" * 3000)
    harness.run("Go.", [call("read", file_path="big.txt"), "Read."])
    refusal = (
        "You passed 9000 input tokens and requested 0 output tokens. However, the model's context "
        "length is only 8192 tokens"
    )
    server = harness.serve(RawServer(fails(400, refusal), *[says("Short.")] * 3))
    log = harness.drive("More.", session="last")
    assert (log.status, windows(log)[-1]) == ("completed", 8192)
    assert len(server.requests[-1].body) < 4 * 8192
    assert windows(harness.drive("Again.", session="last"))[-1] == 8192


def test_a_prompt_that_can_never_fit_fails_with_the_cure_and_the_session_goes_on(harness):
    mock = harness.mock([{"when": "Short one.", "replies": ["Fine."]}], context_window=8000)
    log = harness.drive("Too long. " * 9000, model="openai/m")
    assert (log.status, mock.overflows) == ("failed", 1) and "--ctx-size" in log.summary.detail
    assert harness.drive("Short one.", session=log.id).summary.answer == "Fine."


def test_a_server_that_is_still_loading_or_is_restarted_is_asked_again(harness):
    class Restarting(Documents):
        def answer(self, request, exchange):
            self.documents = ollama(20_000 * min(len(self.requests), 2))
            super().answer(request, exchange)

    harness.serve(Restarting({"/api/ps": {"models": []}}, "One.", "Two.", "Three."))
    harness.cli("chat", "-m", "ollama/m", input=b"One\nTwo\nThree\n")
    assert windows(harness.log()) == [20_000, 40_000]


@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_a_reply_limit_that_overflows_the_window_is_lowered(harness, api):
    harness.configure(max_tokens=8000 if api == "openai" else None)
    refusal = "You requested 8000 output tokens. However, the context length is only 8192 tokens"
    error = {"status": 400, "message": refusal, "times": 1}
    server = harness.serve(Documents({}, {"text": "Hi.", "error": error}))
    assert harness.drive("Go.", model=f"{api}/m").status == "completed"
    assert (
        server.requests[-1].json[{"openai": "max_completion_tokens"}.get(api, "max_tokens")] <= 4096
    )

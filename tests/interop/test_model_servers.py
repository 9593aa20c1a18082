"""Real servers and a real model. It is too small to solve a task, so these test the protocol."""

import pytest

from support import model_servers
from support.images import picture

pytestmark = pytest.mark.interop

WINDOW = 8192
ASK = "Read the file README.md"


@pytest.fixture(scope="module")
def llama_cpp(tmp_path_factory):
    with model_servers.llama_cpp(tmp_path_factory.mktemp("llama"), WINDOW) as url:
        yield url


@pytest.fixture
def local(harness, llama_cpp):
    apis = ("openai", "responses", "anthropic")
    harness.configure(providers={api: {"api": api, "base_url": llama_cpp} for api in apis})
    harness.write("README.md", "Water the plants.\n")
    return harness


def turn(harness, *arguments, expect=0):
    ran = harness.cli(*arguments, "--max-steps", 4, expect=expect)
    harness.cli("audit")
    return harness.log(), ran.stderr


@pytest.mark.parametrize("api", ["openai", "responses", "anthropic"])
def test_llama_cpp_makes_a_call_gets_its_result_and_resumes(local, api):
    log, said = turn(local, "run", ASK, "-m", f"{api}/smol")
    log.assert_call("read", {"file_path": "README.md"}, text="Water the plants.")
    log.assert_event("request/context", context_window=WINDOW)
    assert log.summary.steps >= 2 and log.summary.usage.output > 0 and "llama.cpp" not in said

    other, before = "anthropic" if api == "openai" else "openai", log.summary
    log, _ = turn(local, "resume", "last", "Say it again.", "-m", f"{other}/smol")
    assert log.summary.answer and log.summary.usage.output > before.usage.output
    assert log.ends == ["completed", "completed"]
    log.assert_no_event("assistant/attempt")


def test_llama_cpp_refuses_an_overflow_and_the_session_goes_on(local):
    """Each digit is a token, four times as many as the estimate, so only the server can tell."""
    local.write("README.md", ("0123456789" * 95 + "\n") * 10)
    log, said = turn(local, "run", ASK, "-m", "openai/smol", expect=None)
    log.assert_order("tool/result", "assistant/attempt", "shortened", "assistant/message")
    assert len(log.results[0].text) > 9500 and "--ctx-size" in said
    assert "CONTEXT_WINDOW_EXCEEDED" not in str(log.data("turn/end"))


@pytest.mark.parametrize("api", ["openai", "responses", "anthropic"])
def test_llama_cpp_refuses_an_image_and_the_session_goes_on(local, api):
    local.write("a.png", picture())
    log, _ = turn(local, "run", "Say hello.", "--image", "a.png", "-m", f"{api}/smol", expect=None)
    (adapted,) = log.data("plugin:wakeline/request-adapted")
    assert adapted["options"]["maxImages"] == 0 and "image input" in adapted["reason"]
    log.assert_order("request-adapted", "assistant/message")


def test_doctor_tries_llama_cpp(local):
    ran = local.cli("doctor", "--live", "-m", "openai/smol", "--json")
    found = {check["name"]: check for check in ran.json["checks"]}
    assert found["second turn"]["status"] == found["new tools"]["status"] == "ok"
    assert (
        "called a tool" in found["tool call"]["message"] and "8,192" in found["window"]["message"]
    )


def test_ollama_serves_a_turn_and_its_small_window_is_noticed(harness, tmp_path):
    with model_servers.ollama(tmp_path) as url:
        harness.env["OLLAMA_BASE_URL"] = url
        harness.write("AGENTS.md", "Follow this rule with care.\n" * 400)
        log, said = turn(harness, "run", "Say hello.", "-m", "ollama/smol")
    log.assert_event("request/context", context_window=4096)
    assert "4,096" in said and "OLLAMA_CONTEXT_LENGTH" in said
    assert log.summary.answer and (log.summary.cost_usd, log.ends) == (0, ["completed"])


def test_ollama_is_asked_about_vision_since_it_drops_images(harness, tmp_path):
    harness.write("a.png", picture(size=(64, 64)))
    with model_servers.ollama(tmp_path) as url:
        harness.env["OLLAMA_BASE_URL"] = url
        log, _ = turn(harness, "run", "Say hello.", "--image", "a.png", "-m", "ollama/smol")
    (adapted,) = log.data("plugin:wakeline/request-adapted")
    assert adapted["options"]["maxImages"] == 0 and log.summary.answer

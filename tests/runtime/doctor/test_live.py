import re

import pytest

from support.harness import call, rule
from support.wire import MODELS, RawServer, fails
from wakeline.runtime.models.script import Script
from wakeline.testing.dialects.base import Checks
from wakeline.testing.mock import MockServer

READ = {"reasoning": "Hm.", "calls": [call("read", file_path="README.md")]}


class Reader(MockServer):
    """A model that reads the file, and then repeats the code that it was sent."""

    def answer(self, request, exchange):
        code = re.search(rb"The code is \w+", request.body)
        said = {"reasoning": "So.", "text": code[0].decode()} if code else READ
        self.script = Script.of([said | {"usage": {"input": 500, "output": 10}}] * 9)
        super().answer(request, exchange)


def checks(harness, *flags, expect=0):
    found = harness.cli("doctor", "--live", "--json", *flags, expect=expect).json["checks"]
    return {check["name"]: (check["status"], check["message"]) for check in found}


@pytest.mark.parametrize("model", MODELS.values())
def test_it_reports_what_worked_the_window_and_the_cost(harness, model):
    harness.configure(model=model, prices={model: {"input": 100, "output": 0}})
    harness.write("AGENTS.md", "A private rule.")
    server = harness.serve(Reader(Script([]), checks=Checks(True, 50_000, True)))
    found = checks(harness)
    assert [found[name][0] for name in ("tool call", "second turn", "new tools")] == ["ok"] * 3
    assert found["window"] == ("ok", "50,000 tokens") and found["cost"][1].startswith("$0.2000")
    assert [len(request.json["tools"]) for request in server.requests] == [1, 1, 1, 2]
    assert not any(b"private" in request.body for request in server.requests)
    assert (server.rejections, harness.logs()) == ([], [])


def test_a_model_that_calls_no_tool_and_a_small_window_are_named(harness):
    harness.mock([rule("", "No.", "No.", "No.")], context_window=4096)
    found = checks(harness, "-m", "openai/m", expect=1)
    assert found["tool call"][0] == "error" and "native_tools" in found["tool call"][1]
    assert found["window"][0] == "warning" and "4,096" in found["window"][1]


@pytest.mark.parametrize(("status", "requests"), [(401, 1), (503, 2)])
def test_a_failure_is_reported_quickly_with_its_cause(harness, status, requests):
    server = harness.serve(RawServer(*[fails(status, "The cause.", retry_after="0")] * 2))
    found = checks(harness, "-m", "openai/m", expect=1)
    assert found["tool call"][0] == "error" and "The cause." in found["tool call"][1]
    assert "second turn" not in found and len(server.requests) == requests


def test_it_needs_a_model_and_asks_none_without_the_flag(harness):
    assert "pass -m" in checks(harness, expect=1)["live"][1]
    mock = harness.mock([])
    harness.cli("doctor", "-m", "openai/m")
    assert mock.requests == []

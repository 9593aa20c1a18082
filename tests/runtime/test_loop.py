import asyncio
from pathlib import Path

import pytest

from support.harness import Log, call
from wakeline.events.reader import Reader
from wakeline.projections.state import State
from wakeline.runtime.agent.request import build_request
from wakeline.runtime.api import New, open_session
from wakeline.runtime.models.openai import ChatCompletions
from wakeline.runtime.setup.options import Options
from wakeline.tools.contract import Arguments, Tool


class Nothing(Arguments, frozen=True):
    pass


def with_tool(harness, run, calls, effect="read", value=str, watchers=()):
    tool = Tool("probe", "A probe.", Nothing, value, run, str, effect)
    model = harness.script([[call("probe")] * calls, "Done."])
    options = Options(model, home=harness.home, tools={"probe": tool})
    harness.write_config({})

    async def drive():
        return await (await open_session(New(harness.workspace, "Go."), options, watchers)).wait()

    log = Log(Path(asyncio.run(drive()).path))
    log.assert_clean_audit()
    return log


@pytest.mark.parametrize(("effect", "most"), [("read", 3), ("workspace", 1)])
def test_only_calls_that_read_run_together(harness, effect, most):
    running, seen = [], []

    async def run(*_):
        running.append(1)
        await asyncio.sleep(0)
        seen.append(len(running))
        running.pop()
        return "ok"

    with_tool(harness, run, 3, effect)
    assert max(seen) == most


def test_a_call_is_on_disk_before_it_runs_and_its_result_before_the_next(harness):
    async def run(*_):
        log = harness.log()
        return f"{len(log.events('tool/call'))} calls, {len(log.results)} results"

    log = with_tool(harness, run, 2, "workspace")
    assert [result.text for result in log.results] == ["1 calls, 0 results", "2 calls, 1 results"]
    assert log.data("tool/result")[0]["meta"] == {"wakeline": {"version": 1}}


def test_a_tool_that_raises_gives_an_error_result(harness):
    async def run(*_):
        raise KeyError("boom")

    log = with_tool(harness, run, 2)
    assert [(r.is_error, "boom" in r.text) for r in log.results] == [(True, True)] * 2
    assert log.ends == ["completed"]


def test_nan_in_a_value_is_logged_as_json_and_a_broken_watcher_harms_nothing(harness):
    async def run(*_):
        return [float("nan")]

    log = with_tool(harness, run, 1, value=list, watchers=[object()])
    assert (log.results[0].value, log.ends) == ([None], ["completed"])


def test_bad_calls_are_answered_and_the_session_goes_on(harness):
    bad = {
        "no tool `fly`": call("fly"),
        "missing required field `file_path`": call("read"),
        "unknown field `path`": call("read", file_path="a", path="a"),
        "not valid JSON": {"name": "read", "arguments": '{"offset": NaN}'},
        "Expected `object`": {"name": "read", "arguments": "[]"},
    }
    log = harness.play([*bad.values(), "Done."])
    for cause, result in zip(bad, log.results, strict=True):
        assert result.is_error
        assert cause in result.text
    assert log.ends == ["completed"]


def test_every_request_can_be_rebuilt_from_the_log(harness):
    harness.write("sub/AGENTS.md", "Deep rule.")
    mock = harness.mock([call("read", file_path="sub/AGENTS.md"), call("glob", pattern="*"), "Hi."])
    harness.cli("run", "Go.", "-m", "openai/m")
    state, rebuilt = State(), []
    for event in Reader(harness.log().path):
        if event.type == "assistant/message":
            rebuilt.append(ChatCompletions().body(build_request(state)))
        state.apply(event)
    assert rebuilt == [request.body for request in mock.requests]
    assert len(rebuilt) == 3


def test_an_answer_that_is_cut_off_fails_and_a_resume_asks_for_the_rest(harness):
    harness.play([{"text": "Half", "cut_off": True}, "the rest."], expect=1)
    assert harness.cli("resume", "last", "--json").json["answer"] == "the rest."
    assert harness.log().ends == ["max-tokens", "completed"]
    assert len(harness.log().messages("continue")) == 1


def test_a_model_that_keeps_running_out_of_tokens_is_stopped(harness):
    cut = {"calls": [{"name": "write", "arguments": '{"file_path": "a'}], "cut_off": True}
    log = harness.play([cut] * 9, expect=1)
    assert (len(log.results), log.ends) == (3, ["max-tokens"])

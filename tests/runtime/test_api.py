import asyncio
import os
from dataclasses import dataclass
from unittest.mock import patch

import jsonschema
import pytest

import wakeline
from wakeline.testing import call


@dataclass
class Weather:
    city: str
    degrees: int


@wakeline.tool(effect="read", render=lambda weather: f"{weather.degrees} degrees")
def weather(city: str, warmer: int = 0) -> Weather:
    """Look the weather up."""
    return Weather(city, 20 + warmer)


def test_a_typed_function_is_a_tool_with_a_schema_a_value_and_a_renderer(wakeline_harness):
    script = [call("weather", city="Oslo"), call("weather", city="Oslo", warmer="lots"), "Done."]
    log = wakeline_harness.run("Go.", script, tools=[weather])
    log.assert_call("weather", text="20 degrees", value={"city": "Oslo", "degrees": 20})
    log.assert_call("weather", text="Bad arguments", error=True)
    schema = log.events("request/header")[0]["data"]["header"]["tools"][-1]
    assert (schema["description"], schema["parameters"]["required"]) == (
        "Look the weather up.",
        ["city"],
    )
    assert weather("Rome").degrees == 20


def test_a_tool_that_declares_no_class_is_gated(wakeline_harness):
    @wakeline.tool
    async def launch(context: wakeline.ToolContext) -> str:
        (context.cwd / "launched").touch()
        return "x" * 100_000

    harness = wakeline_harness
    parked = harness.run("Go.", [call("launch")], tools=[launch])
    assert (parked.status, (harness.workspace / "launched").exists()) == ("waiting", False)
    harness.cli("approve", parked.summary.questions[0].id)
    log = harness.run(
        "On.", {"when": "On.", "replies": ["Done."]}, session=parked.id, tools=[launch]
    )
    assert len(log.assert_call("launch", text="bytes left out").text) < 31_000
    assert (harness.workspace / "launched").exists()


def test_a_hook_replaces_a_value_before_the_model_and_the_log_see_it(wakeline_harness):
    def redact(name, arguments, value):
        if name == "read":
            value["lines"] = ["[withheld]"]
        return "no weather today" if name == "weather" else None

    wakeline_harness.write("a.txt", "the-plans")
    script = [
        call("read", file_path="a.txt"),
        call("weather", city="x"),
        call("glob", pattern="*"),
        "Done.",
    ]
    log = wakeline_harness.run("Go.", script, tools=[weather], after_tool=redact)
    assert [c.text for c in log.calls()] == ["1\t[withheld]", "no weather today", "a.txt"]
    assert "the-plans" not in str(log.events())
    assert wakeline_harness.cli("replay", log.id).stdout.count("a policy replaced the value") == 2


@pytest.mark.slow
def test_a_tool_is_found_by_entry_point(harness):
    site = harness.root / "site"
    (site / "mine-1.dist-info").mkdir(parents=True)
    (site / "mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    (site / "mine-1.dist-info/entry_points.txt").write_text(
        "[wakeline.tools]\nshout = mine:shout\n"
    )
    (site / "mine.py").write_text(
        "import wakeline\n@wakeline.tool\ndef shout(text: str):\n    return text.upper()\n"
    )
    harness.env["PYTHONPATH"] = str(site)
    harness.configure(gate_policies={"shout": "auto"})
    harness.role("quiet", tools=["todo"])
    harness.role("loud", tools=["shout"])
    harness.play([call("shout", text="hi"), "Done."]).assert_call("shout", text="HI")
    assert "unavailable" not in harness.cli("replay", "last").stdout
    harness.play(["Hi."], "--role", "quiet").assert_request(0, tools=["todo_write"])
    harness.play(["Hi."], "--role", "loud").assert_request(0, tools=["shout"])
    (site / "mine.py").write_text("raise ImportError('oops')")
    assert "mine:shout" in harness.cli("run", "Go.", "-m", "ollama/m", expect=2).stderr


def test_a_time_out_closes_the_turn_and_reaches_the_caller(harness):
    async def impatient():
        async with asyncio.timeout(None) as timer:
            await wakeline.run(
                "Go.",
                cwd=harness.workspace,
                model=harness.script([{"hang": True}]),
                on_event=lambda event: event.type == "request/header" and timer.reschedule(0),
            )

    with patch.dict(os.environ, harness.env, clear=True), pytest.raises(TimeoutError):
        asyncio.run(impatient())
    harness.log().assert_status("cancelled")


def test_mistakes_show_when_the_tool_is_defined_or_given(wakeline_harness):
    with pytest.raises(TypeError, match="needs a name and a type"):
        wakeline.tool(name="untyped")(lambda x: x)
    with pytest.raises(wakeline.WakelineError, match="two tools"):
        wakeline_harness.run("Go.", [], tools=[weather, weather])
    with pytest.raises(wakeline.WakelineError, match="bad choice"):
        wakeline_harness.run("Go.", [], gate="allow")


@dataclass
class Branch:
    name: str
    twigs: list["Branch"]


def test_a_required_argument_may_be_null_and_a_type_may_be_recursive(wakeline_harness):
    @wakeline.tool(effect="read")
    def describe(label: str | None, tree: Branch) -> str:
        return f"{label}: {tree.twigs[0].name}"

    tree = {"name": "a", "twigs": [{"name": "b", "twigs": []}]}
    script = [call("describe", label=None, tree=tree), "Done."]
    log = wakeline_harness.run("Go.", script, tools=[describe])
    log.assert_call("describe", text="None: b", error=False)
    schema = log.events("request/header")[0]["data"]["header"]["tools"][-1]["parameters"]
    jsonschema.validate({"label": None, "tree": tree}, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"label": None, "tree": {"name": "a", "twigs": [7]}}, schema)


@pytest.mark.parametrize("render", [lambda value: 1 / 0, lambda value: None])
def test_a_faulty_renderer_does_not_fail_a_finished_call(wakeline_harness, render, caplog):
    @wakeline.tool(effect="read", render=render)
    def count() -> dict[str, int]:
        return {"sheep": 3}

    log = wakeline_harness.run("Go.", [call("count"), "Done."], tools=[count])
    log.assert_call("count", text="sheep", value={"sheep": 3}, error=False)
    assert "sheep" in wakeline_harness.cli("replay", log.id).stdout
    assert "the renderer of `count` raised" in caplog.text
    log.assert_rerun(tools=[count])

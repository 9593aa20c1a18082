"""`export --format atif`. tests/interop/test_exports.py gives the same to Harbor's validator."""

import json

import pytest

from support import exports, field
from support.exports import BARE, KEY
from support.logs import assistant, opening, result, stored


def trajectory(harness, session, *flags, **options):
    return harness.cli("export", session, "--format", "atif", *flags, **options).json


def said(found):
    return [(step["source"], step["message"]) for step in found["steps"]]


def test_a_step_has_its_calls_results_cost_and_child(harness):
    found = trajectory(harness, exports.family(harness))
    assert said(found) == [("system", "Be good."), ("user", "Go."), ("agent", "Top speaks.")]
    step = found["steps"][2]
    assert (step["step_id"], step["model_name"]) == (3, "acme/m1")
    assert step["timestamp"] == "1970-01-01T00:00:01.100+00:00"
    assert step["tool_calls"][0] == {"tool_call_id": "a", "function_name": "peek", "arguments": {}}
    assert step["metrics"] == {
        "prompt_tokens": 123,
        "completion_tokens": 10,
        "cached_tokens": 20,
        "cost_usd": 0.25,
        "extra": {"cache_creation_input_tokens": 3},
    }
    scouted, failed = step["observation"]["results"]
    (child,) = found["subagent_trajectories"]
    assert scouted["subagent_trajectory_ref"][0]["trajectory_id"] == child["trajectory_id"] == "kid"
    assert (failed["content"], failed["extra"]["is_error"]) == ("No such thing.", True)
    assert [one["final_metrics"]["total_cost_usd"] for one in (found, child)] == [0.75, 0.5]


def test_secrets_are_masked_unless_told_not_to(harness):
    log = exports.family(harness, f"Use {BARE} and {KEY}", f'DEPLOY_TOKEN="{BARE}"')
    text = json.dumps(trajectory(harness, log))
    assert BARE not in text and KEY not in text and "Use [secret] and [secret]" in text
    assert KEY in json.dumps(trajectory(harness, log, "--no-mask"))


def test_a_compaction_keeps_the_steps_that_it_replaced_and_is_paid_for(harness):
    found = trajectory(harness, exports.compacted(harness))
    assert said(found)[2:] == [("agent", "Before."), ("system", "In short."), ("agent", "After.")]
    assert found["steps"][3]["extra"]["context_management"]["type"] == "compaction"
    assert found["final_metrics"]["total_cost_usd"] == 0.875


def test_what_a_fork_inherited_is_marked_and_not_paid_for(harness):
    found = trajectory(harness, exports.forked(harness))
    theirs, mine = found["steps"][2:]
    assert theirs["is_copied_context"] and "metrics" not in theirs
    assert "is_copied_context" not in mine and found["final_metrics"]["total_cost_usd"] == 0.25


def test_damage_is_named_and_leaves_the_total_unknown(harness):
    found = trajectory(harness, exports.damaged(harness), expect=1)
    assert said(found)[-1] == ("agent", "Still here.") and "could not be read" in found["notes"]
    assert "total_cost_usd" not in found["final_metrics"]


def test_arguments_that_are_no_object_and_a_result_with_no_call_are_kept(harness):
    reply = assistant(calls="a")
    reply["data"]["message"]["content"][1]["arguments"] = "*** Begin Patch"
    found = trajectory(harness, stored(harness, [*opening(), reply, result("lost", "Stray.")]))
    assert found["steps"][2]["tool_calls"][0]["arguments"] == {"input": "*** Begin Patch"}
    assert found["steps"][3]["observation"] == {"results": [{"content": "Stray."}]}


@pytest.mark.slow
@pytest.mark.parametrize("case", ["claude-rewind", "codex-rollback"])
def test_what_was_rewound_is_left_out_but_paid_for(harness, case):
    expected, _ = field.install(harness, case)
    for session, texts in expected["context"].items():
        found = trajectory(harness, session)
        text = json.dumps(found["steps"])
        assert [words for words in texts["has"] if words not in text] == []
        assert [words for words in texts["lacks"] if words in text] == []
        shown = harness.cli("show", session, "--json").json
        assert found["final_metrics"]["total_cost_usd"] == pytest.approx(shown["tree_cost_usd"])


@pytest.mark.slow
@pytest.mark.parametrize("format", ["atif", "otlp"])
def test_writing_json_loads_no_optional_library(harness, format):
    harness.env["PYTHONPROFILEIMPORTTIME"] = "1"
    loaded = harness.cli("export", exports.family(harness), "--format", format, launch=True).stderr
    assert "wakeline.replay.export.outline" in loaded
    assert [name for name in ("pyarrow", "protobuf", "opentelemetry") if name in loaded] == []

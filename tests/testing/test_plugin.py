"""The kit as its users meet it: in a pytest run of their own."""

import pytest

from wakeline.testing import call

PRELUDE = """
import os, sys
import wakeline
from wakeline.testing import call
"""


def run(pytester, body):
    pytester.makepyfile(PRELUDE + body)
    return pytester.runpytest_subprocess("-p", "no:xdist", "-p", "no:anyio")


@pytest.mark.slow
def test_it_fails_a_run_whose_tool_threw_although_the_answer_claims_success(pytester):
    result = run(
        pytester,
        """
@wakeline.tool(effect="workspace")
def migrate(table: str) -> str:
    raise RuntimeError("disk on fire")

def test_it(wakeline_harness):
    script = [call("migrate", table="a"), "All done!"]
    log = wakeline_harness.run("Migrate.", script, tools=[migrate])
    assert (log.status, log.summary.answer) == ("completed", "All done!")
    log.assert_succeeded()
""",
    )
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(
        [
            "*expected: no failed call",
            "*nearest:*disk on fire*",
            "*tool/call*migrate",
            "*> * tool/result*",
            "*All done!",
        ]
    )


@pytest.mark.slow
def test_an_unused_reply_or_an_unmatched_request_fails_the_test(pytester):
    result = run(
        pytester,
        """
def test_unused(wakeline_harness):
    wakeline_harness.run("Hi.", ["One.", "Two."])

def test_unmatched(wakeline_harness):
    wakeline_harness.run("Hi.", [call("glob", pattern="*")])

def test_unmatched_through_the_command(wakeline_harness, wakeline_mock):
    wakeline_mock([])
    wakeline_harness.cli("run", "Hi.", "-m", "openai/m", expect=None)

def test_optional(wakeline_harness):
    spare = {"when": "x y", "replies": ["No."], "optional": True}
    wakeline_harness.run("Hi.", [{"replies": ["One."]}, spare])
""",
    )
    result.assert_outcomes(failed=3, passed=1)
    result.stdout.fnmatch_lines(["*never asked for reply 2 of rule 1*", "*no reply for a request*"])


def test_it_costs_nothing_unless_it_is_used(pytester):
    pytester.makepyfile(
        """
import sys
def test_it():
    ours = {name for name in sys.modules if name.startswith(("wakeline", "msgspec", "pycurl"))}
    assert ours == {"wakeline", "wakeline.testing", "wakeline.testing.plugin"}
"""
    )
    pytester.runpytest_subprocess().assert_outcomes(passed=1)


@pytest.mark.parametrize("in_process", [True, False])
def test_nothing_of_the_real_home_or_environment_gets_in(
    wakeline_harness, monkeypatch, tmp_path, in_process
):
    monkeypatch.setenv("WAKELINE_HOME", str(tmp_path / "real"))
    monkeypatch.setenv("MY_SECRET", "hunter2")
    (tmp_path / ".git").mkdir()
    script = [call("bash", command="env"), "Done."]
    if in_process:
        log = wakeline_harness.run("Go.", script, allow=["bash"])
    else:
        wakeline_harness.mock(script)
        wakeline_harness.cli("run", "Go.", "-m", "openai/mock", "--allow", "bash")
        log = wakeline_harness.log()
    assert (
        "hunter2" not in log.assert_call("bash", text=f"HOME={wakeline_harness.home.parent}").text
    )
    log.assert_event("terms", workspace=str(wakeline_harness.workspace))
    assert not (tmp_path / "real").exists()

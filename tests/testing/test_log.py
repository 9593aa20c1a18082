import re

import pytest

from support.logs import opening, result, stored
from wakeline.testing import Harness, SessionLog, call


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    with Harness(tmp_path_factory.mktemp("kit")) as harness:
        harness.write("AGENTS.md", "Be kind.")
        return harness.run(
            "Go.", [call("read", file_path="AGENTS.md"), call("read", file_path="no"), "Done."]
        )


TOOLS = ["read", "glob", "grep", "write", "edit", "bash", "todo_write", "sightline"]


def test_what_is_true_passes(log):
    log.assert_event("tool/call", times=2, name="read")
    log.assert_event(
        "tool/result", message={"is_error": False, "content": [{"text": re.compile("kind")}]}
    )
    log.assert_no_event("approval/asked")
    log.assert_order("turn/start", ("tool/result", {"step": lambda n: n > 1}), "turn/end")
    log.assert_call(
        "read", {"file_path": "AGENTS.md"}, text="Be kind.", value={"lines": ["Be kind."]}
    )
    log.assert_call("read", error=True)
    log.assert_request(0, model="openai/mock", tools=TOOLS)
    log.assert_message("agent-instructions", "Be kind.")
    log.assert_status("completed")
    log.assert_children()
    log.assert_clean_audit()
    assert [c.is_error for c in log.calls("read", file_path="no")] == [True]


@pytest.mark.parametrize(
    ("check", "shown"),
    [
        (
            lambda log: log.assert_event("tool/call", name="write", step=2),
            r'nearest: +seq \d+, tool/call .*"step":2',
        ),
        (lambda log: log.assert_event("no/such"), "the log has .*turn/end"),
        (lambda log: log.assert_event("tool/call", times=1), "there 2 times"),
        (lambda log: log.assert_no_event("tool/call"), "> +\\d+ tool/call"),
        (lambda log: log.assert_order("turn/end", "turn/start"), "after seq"),
        (lambda log: log.assert_call("read", {"file_path": "no"}), "No such file|Be kind"),
        (lambda log: log.assert_call("read", text="Be cruel."), "Be kind"),
        (lambda log: log.assert_request(0, tools=["read"]), "todo_write"),
        (lambda log: log.assert_request(0, model="a/b"), "openai/mock"),
        (lambda log: log.assert_request(1), "there are 1"),
        (lambda log: log.assert_message("agent-instructions", "cruel"), "Be kind"),
        (lambda log: log.assert_status("failed"), "completed"),
        (lambda log: log.assert_children("scout"), "scout"),
        (lambda log: log.wait_for("approval/asked", timeout=0.05), "within 0.05 s"),
    ],
)
def test_what_is_false_fails_with_the_nearest_match(log, check, shown):
    with pytest.raises(AssertionError, match=shown):
        check(log)


@pytest.mark.filterwarnings("ignore:.*zero bytes")
def test_a_damaged_log_proves_no_absence_and_fails_the_audit(harness):
    with pytest.raises(AssertionError, match="read to its end"):
        SessionLog(stored(harness, opening(), tail=b"\0")).assert_no_event("tool/call")
    with pytest.raises(AssertionError, match="unpaired-result"):
        SessionLog(stored(harness, [*opening(), result("x")])).assert_clean_audit()


def test_waiting_for_an_event_of_a_live_session(harness):
    harness.mock([{"delay": 0.3, "calls": [call("read", file_path=".env")]}])
    harness.spawn("run", "Go.", "-m", "openai/m", "--wait-for-approval")
    assert harness.log(timeout=20).wait_for("approval/asked", timeout=20, tool_name="read")["data"][
        "id"
    ]


def test_it_works_on_a_log_of_an_old_dsh(samples):
    log = SessionLog(samples("dsh/0.1.1rc1/subagent-background/**/session-*/*.zstd")[0])
    log.assert_call("subagent", text="started subagent")
    log.assert_message("subagent-settled")
    log.assert_children("Count the files")
    log.children()[0].assert_succeeded()


def test_an_absence_cannot_be_proved_by_a_pattern_that_could_never_match(log):
    with pytest.raises(AssertionError):
        log.assert_no_event("tool/call", arguments={"file_path": "no"})
    with pytest.raises(ValueError, match="no such type"):
        log.assert_no_event("tool/calls")
    with pytest.raises(ValueError, match="no key 'is_error'"):
        log.assert_no_event("tool/result", is_error=True)


@pytest.mark.no_sandbox(reason="The command writes to the home folder.")
def test_a_failed_command_is_no_success_and_a_rerun_has_a_scratch_home(harness, monkeypatch):
    log = SessionLog(harness.play([call("bash", command="touch ~/x; exit 1"), "All fine."]).path)
    with pytest.raises(AssertionError, match="exit code 1"):
        log.assert_succeeded()
    log.assert_succeeded(commands_may_fail=True)
    monkeypatch.setenv("HOME", str(harness.root))
    log.assert_rerun(workspace=harness.workspace, allow=["bash"], sandbox="danger-full-access")
    assert not (harness.root / "x").exists()

import pytest

from support import subagents
from support.harness import call, rule

pytestmark = pytest.mark.no_sandbox("the command stands in for another program")

LOG = "L=$(ls -t ~/.wakeline/sessions/*/*/session.v4.jsonl.zstd | head -n 1); "
MISHAPS = {
    "deleted": 'rm "$L"',
    "deleted or moved": "rm -r ~/.wakeline/sessions",
    "replaced": 'cp "$L" copy; mv copy "$L"',
    "truncated": ': > "$L"',
}


def script(mishap):
    return [call("bash", command=LOG + mishap), call("bash", command="touch later"), "Done."]


@pytest.mark.parametrize("cause", MISHAPS)
def test_a_log_that_is_taken_away_stops_the_session_and_is_written_again(harness, cause):
    ran = harness.cli("run", "Go.", "-m", harness.script(script(MISHAPS[cause])), expect=1)
    log = harness.log()
    assert f"{log.path} was {cause}" in ran.stderr and len(log.results) == 1
    assert not (harness.workspace / "later").exists()
    assert harness.cli("resume", "last", "--json").json["answer"] == "Done."
    harness.log().assert_clean_audit()


@pytest.mark.parametrize("mishap", ['echo theirs > new; mv new "$L"', 'echo theirs >> "$L"'])
def test_bytes_of_another_program_are_kept_and_the_log_is_saved_beside_them(harness, mishap):
    ran = harness.cli("run", "Go.", "-m", harness.script(script(mishap)), expect=1)
    (rescued,) = harness.home.glob("sessions/*/*/rescued-*")
    usual = rescued.with_name("session.v4.jsonl.zstd")
    assert str(rescued) in ran.stderr and usual.read_bytes().endswith(b"theirs\n")
    rescued.replace(usual)
    assert harness.cli("resume", "last", "--json").json["answer"] == "Done."


def test_the_loss_of_a_childs_log_stops_its_whole_tree(harness):
    subagents.configure(harness)
    mishap = 'rm ~/.wakeline/sessions/*/"${WAKELINE_CALL%:*}"/session.v4.jsonl.zstd'
    rules = [
        subagents.parent(subagents.sub("a"), "Done."),
        subagents.child("a", call("bash", command=mishap), "Seen."),
        rule('"a" finished', "Done."),
    ]
    assert "was deleted" in harness.cli("run", "Go.", "-m", harness.script(rules), expect=1).stderr
    harness.cli("resume", "last")
    assert [log.status for log in harness.logs()] == ["completed"] * 2

"""Real dsh resumes the logs of skills, commands and imports."""

import pytest

from support.harness import call, rule
from support.library import command, skill
from support.peers import Judge

pytestmark = pytest.mark.interop


def test_dsh_resumes_a_log_with_a_skill_a_command_and_an_import(harness):
    dsh = Judge(harness)
    skill(harness, "greet", body="Greet warmly.")
    command(harness, "look", "Look at $0: !`echo from-$((6 * 7))`")
    harness.write("CLAUDE.md", "@docs/style.md")
    harness.write("docs/style.md", "Imported rule.")
    script = [rule("Look at", call("skill", name="greet"), "Done."), rule("Arguments: Ann", "Hi.")]
    harness.mock(script)
    harness.cli("run", "/look here", "-m", "anthropic/m")
    log = harness.log()
    harness.cli("resume", log.id, "/greet Ann")
    body = dsh.resume_twice(log.id).requests[-1].body
    assert b"Look at here: from-42" in body and body.count(b"Greet warmly.") == 2
    assert b"command_" not in body
    harness.mock([rule("Look at again", call("skill", name="greet"), "Back.")])
    assert harness.cli("resume", log.id, "/look again", "--json").json["answer"] == "Back."
    assert not log.calls("skill")[-1].is_error
    log.assert_clean_audit()

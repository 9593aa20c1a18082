"""The commands of the tutorial and the README do what those pages say."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from support.harness import SANDBOX, call, rule
from support.manual import DOCS, ROOT, blocks, run_page, shell

pytestmark = pytest.mark.slow

TUTORIAL = (DOCS / "tutorial.md").read_text()


def remove_bubblewrap(harness):
    """Replace the PATH with a folder of links to all its other programs."""
    programs = {}
    for folder in reversed(harness.env["PATH"].split(os.pathsep)):
        programs |= {path.name: path for path in Path(folder).glob("*")}
    (links := harness.root / "bin").mkdir()
    for name in programs.keys() - {"bwrap"}:
        (links / name).symlink_to(programs[name])
    harness.env["PATH"] = str(links)


def without_varying_parts(text):
    """Ids, times, seqs and the widths of columns differ from run to run."""
    text = re.sub(r"(?m)\b[0-9a-f]{4,}\b|\d+(\.\d+)?s\b|^ *\d+ ", "", text)
    return re.sub(r" +", " ", text)


@pytest.mark.parametrize("has_sandbox", [True, False], ids=["sandbox", "no-sandbox"])
def test_the_tutorial(harness, has_sandbox):
    if not has_sandbox:
        remove_bubblewrap(harness)
    elif SANDBOX != "workspace-write":
        pytest.skip("bubblewrap is not installed")
    shutil.rmtree(harness.home)
    shutil.copytree(DOCS / "tutorial", harness.workspace / "docs" / "tutorial")
    (temporary := harness.root / "temporary").mkdir()
    env = harness.env | {"TMPDIR": str(temporary)}
    *steps, clean_up = blocks(TUTORIAL)
    kept = harness.root / "kept"
    script = "".join([*steps, f'cp -R "$tutorial" "{kept}"\n', clean_up])
    with shell(script, harness.workspace, env, harness.root / "output") as output:
        printed = without_varying_parts(output)

    for line in "".join(blocks(TUTORIAL, "text")).splitlines():
        for part in without_varying_parts(line).split("…"):
            assert part.strip() in printed, output
    assert ("bubblewrap is not installed" not in output) == has_sandbox
    assert not harness.home.exists() and not list(temporary.glob("tmp.*"))

    project = kept / "project"
    assert (project / "notes.txt").read_text() == "My only copy of these notes.\n"
    assert (project / "migration.log").read_text() == "migrated\n"
    assert "title.strip().lower()" in (project / "slug.py").read_text()
    assert "def test_spaces" in (project / "test_slug.py").read_text()
    subjects = harness.git("-C", project, "log", "--branches=wakeline/*", "--format=%s")
    assert subjects.splitlines()[0] == "Strip spaces from titles"

    logs = [harness.log(str(path)) for path in kept.glob("home/sessions/*/*/*.zstd")]
    assert [log.status for log in logs] == ["completed"] * 4
    titled = {log.summary.title: log for log in logs}
    titled["Fix the failing test."].assert_call("bash", {"command": "rm notes.txt"})
    titled["Run the migration."].assert_call("bash", text="outcome is unknown", error=True)
    titled["Ignore spaces around the title."].assert_event("approval/decided", times=2)
    for log in logs:
        log.assert_clean_audit()


def test_the_readme(harness):
    history = ROOT / "fixtures/field/clean/home"
    shutil.copytree(history, harness.home.parent, dirs_exist_ok=True)
    harness.git("init")
    harness.write("total.py", "wrong\n")
    fix = call("edit", file_path="total.py", old_string="wrong", new_string="right")
    add = call("write", file_path="test_empty.py", content="assert True\n")
    harness.mock([rule("fix the failing", fix, "Fixed."), rule("empty list", add, "Added.")])

    output = run_page(harness, "../README.md")

    assert (harness.workspace / "total.py").read_text() == "right\n"
    assert "+++ b/test_empty.py" in output and not (harness.workspace / "test_empty.py").exists()
    assert harness.log().ends == ["completed", "completed"]
    sessions = json.loads((history.parent / "expected.json").read_text())["sessions"]
    assert [session for session in sessions if session["id"][:8] not in output] == []

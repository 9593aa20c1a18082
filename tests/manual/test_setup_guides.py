"""The guides to local models and to CI work as they are written."""

import json

import pytest
from ruamel.yaml import YAML

from support.harness import rule
from support.manual import DOCS, add_git_identity, blocks, run_page, shell
from wakeline.testing import call

pytestmark = pytest.mark.slow

FIX = call("edit", file_path="calc.py", old_string="a - b", new_string="a + b")
FIXED = "def add(a, b):\n    return a + b\n"
TITLE = '--help "$(touch pasted)" `touch pasted` 100%s'


@pytest.fixture
def project(harness):
    add_git_identity(harness)
    harness.write("calc.py", FIXED.replace("+", "-"))
    harness.git("init", "-q")
    harness.git("add", ".")
    harness.git("commit", "-qm", "Start")
    return harness


def document(page, language):
    (text,) = blocks((DOCS / page).read_text(), language)
    return YAML(typ="safe").load(text)


def test_local_models(project):
    page = "guides/local-models.md"
    as_text = f"<tool_call>{json.dumps(FIX)}</tool_call>"
    mock = project.mock(
        [
            rule("Read the file", call("read", file_path="README.md"), "Read.", "Yes.", "Yes."),
            rule("fix the failing test", as_text, "Fixed."),
            rule("explain what", "It adds."),
        ]
    )
    config = document(page, "yaml")
    config["providers"]["local"]["base_url"] = f"{mock.url}/v1"
    project.configure(**config)

    output = run_page(project, page)

    assert output.count("the model called a tool") == 2
    summaries = {log.summary.model: log.summary for log in project.logs()}
    assert {model: (s.status, s.cost_usd) for model, s in summaries.items()} == {
        "ollama/qwen3:8b": ("completed", 0),
        "local/qwen": ("completed", 0),
    }
    assert (project.workspace / "calc.py").read_text() == FIXED


def test_ci(project):
    project.write(".wakeline/config.yaml", "test_command: make test\n")
    project.env["TITLE"] = TITLE
    push = call("bash", command="git push")
    project.mock([rule("fix the failing test", FIX, push, "Fixed."), rule(TITLE, "Nothing to do.")])
    out = project.root / "out"
    out.mkdir()

    run_page(project, "guides/ci.md", {"$(mktemp -d)": out})

    summary = json.loads((out / "summary.json").read_text())
    assert (summary["status"], summary["answer"]) == ("completed", "Fixed.")
    project.log(summary["id"]).assert_call("bash", {"command": "git push"}, error=True)
    assert all("Fixed." in (out / name).read_text() for name in ("session.html", "events.jsonl"))
    project.git("checkout", "calc.py")
    project.git("apply", str(out / "changes.diff"))
    assert (project.workspace / "calc.py").read_text() == FIXED
    assert project.log().summary.answer == "Nothing to do."
    assert not (project.workspace / "pasted").exists()


def test_the_workflow_sends_an_issue_as_text_and_collects_the_diff(project):
    steps = document("guides/ci.md", "yml")["jobs"]["fix"]["steps"]
    script = "".join(step["run"] for step in steps if "working-directory" in step)
    project.mock([rule(f"{TITLE}\n\nIt subtracts.", FIX, "Fixed.")])
    env = project.env | {"TITLE": TITLE, "BODY": "It subtracts."}

    with shell(script, project.workspace, env, project.root / "output"):
        assert "+    return a + b" in (project.workspace.parent / "out/changes.diff").read_text()
    assert not (project.workspace / "pasted").exists()

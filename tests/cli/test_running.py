import os
import shlex
import subprocess
from pathlib import Path

import pexpect
import pytest

import wakeline
from support.harness import COMMAND, call
from support.logs import HEADER, assistant, closing, frame, numbered, opening, row, save
from wakeline.runtime.models.wire import SEPARATOR


def test_version(harness):
    assert harness.cli("--version", launch=True).stdout == f"wakeline {wakeline.__version__}\n"


def test_a_run_over_http_edits_a_file_and_shows_its_work(harness):
    path = harness.write("a.py", "x = 1\n")
    edit = call("edit", file_path="a.py", old_string="1", new_string="2")
    harness.mock([{"text": "On it.", "calls": [edit]}, "Fixed."])
    done = harness.cli("run", "fix the failing test", "-m", "openai/m")
    assert path.read_text() == "x = 2\n"
    assert done.stdout == "On it.\nFixed.\n"
    assert "edit a.py" in done.stderr
    assert harness.log().id in done.stderr
    assert "\x1b" not in done.stderr


def test_json_is_one_summary(harness):
    model = harness.script([call("read", file_path="missing"), "No."])
    summary = harness.cli("run", "Look  at\nit", "-m", model, "--json").json
    log = harness.log()
    expected = {
        "id": log.id,
        "kind": "session",
        "parent": None,
        "path": str(log.path),
        "format": "dsh-v4",
        "cwd": str(harness.workspace),
        "title": "Look at it",
        "status": "completed",
        "turns": 1,
        "steps": 2,
        "tool_calls": 1,
        "tool_errors": 1,
        "answer": "No.",
        "children": [],
        "instructions": [],
    }
    assert {key: summary[key] for key in expected} == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_prompt_can_come_from_stdin(harness, encoding):
    log = harness.play(["Hi."], prompt="-", input="caf\u00e9\n".encode(encoding))
    assert log.messages("user")[0]["content"][0]["text"] == "caf\u00e9\n"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["run", " ", "-m", "openai/m"], "prompt is empty"),
        (["run", "x", "-m", "gpt"], "PROVIDER/MODEL"),
        (["run", "x", "-m", "opnai/m"], "did you mean `openai`"),
        (["run", "x", "-m", "openai/m"], "export OPENAI_API_KEY"),
        (["run", "x", "-m", "script/none.yaml"], "none.yaml: No such file"),
        (["run", "x", "--nope"], "--nope"),
        (["resume", "last"], "no sessions"),
        (["resume", "abc"], "no session 'abc'"),
    ],
)
def test_bad_usage_is_one_line_and_leaves_no_session(harness, arguments, said):
    (line,) = harness.cli(*arguments, expect=2).stderr.splitlines()
    assert said in line
    assert harness.logs() == []


def test_with_no_model_the_error_holds_a_command_that_works(harness):
    mock = harness.mock(["Hi."])
    harness.env = {k: v for k, v in harness.env.items() if "_API_" not in k or "DEEPSEEK" in k}
    command = harness.cli("run", "it's $HOME", expect=2).stderr.partition("try: ")[2]
    harness.cli(*shlex.split(command)[1:])
    assert mock.requests[0].json["model"].startswith("deepseek")
    assert mock.requests[0].json["messages"][-1]["content"].split(SEPARATOR)[-1] == "it's $HOME"


def test_resume_works_in_the_sessions_folder_from_anywhere(harness):
    harness.play(["Hi.", call("write", file_path="here", content=""), "Done."])
    harness.cli("resume", harness.log().id[8:16], "Write.", cwd=harness.root)
    assert (harness.workspace / "here").exists()


def test_a_log_of_another_writer_resumes_past_an_ignorable_event(harness):
    rows = [*opening(), assistant(), row("plugin:x/y", ignorable=True), *closing()]
    header = HEADER | {"cwd": str(harness.workspace)}
    path = save(harness.root / "other" / "p" / "s1", frame(header), frame(*numbered(rows)))
    model = harness.script(["Hello", "Again."])
    harness.cli("resume", "s1", "More.", "--root", harness.root / "other", "-m", model)
    log = harness.log(str(path))
    log.assert_clean_audit()
    assert log.ends == ["completed", "completed"]


def test_control_characters_never_reach_the_terminal(harness):
    evil = "\x1b]0;owned\x07\x9b2J"
    harness.mock([{"text": evil, "calls": [call("bash", command=f"echo '{evil}'")]}, evil])
    for flags in ([], ["--json"]):
        done = harness.cli("run", "Go.", "-m", "openai/m", *flags)
        assert not set(done.stdout + done.stderr) & set("\x1b\x07\x9b")
    assert done.json["answer"] == evil


@pytest.mark.parametrize(("env", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_on_a_terminal(harness, env, coloured):
    command = shlex.join([COMMAND, "run", "Go.", "-m", harness.script(["Hi."])])
    assert (
        b"\x1b[" in pexpect.run(command, cwd=harness.workspace, env=harness.env | env)
    ) == coloured


def test_a_folder_whose_name_is_not_utf8_is_refused_by_name(harness):
    folder = harness.workspace / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    failed = harness.cli("run", "Go.", "-m", harness.script(["Hi."]), cwd=folder, expect=2)
    assert "not UTF-8" in failed.stderr


def test_the_demo_really_fixes_the_test(harness):
    harness.env["TMPDIR"] = str(harness.root)
    done = harness.cli("demo")
    log = harness.log()
    log.assert_clean_audit()
    assert [child.summary.status for child in log.children()] == ["completed"]
    replayed, _, audited = done.stdout.partition("wakeline audit last")
    assert "+    return" in replayed
    assert "2 logs: 0 errors" in audited
    assert "scripted" in done.stderr
    assert str(log.path) in done.stdout
    assert [r.value["exit_code"] for r in log.results if "exit_code" in r.value] == [1, 0, 0]
    repository = Path(done.stdout.partition("Repository: ")[2].splitlines()[0])
    assert "Removing notes.md" in log.results[-1].text and (repository / "notes.md").exists()
    subprocess.run(["python3", "-B", "-m", "unittest"], cwd=repository, env=harness.env, check=True)


def test_a_proxy_that_cannot_be_used_is_named(harness):
    harness.env |= {"ALL_PROXY": "gopher://127.0.0.1:1", "OPENAI_BASE_URL": "http://127.0.0.2:1"}
    assert "ALL_PROXY" in harness.cli("run", "Go.", "-m", "openai/m", expect=2).stderr


@pytest.mark.parametrize("closed", [1, 2])
def test_a_closed_stream_harms_nothing(harness, closed):
    assert harness.play(["Hi."], preexec_fn=lambda: os.close(closed)).ends == ["completed"]

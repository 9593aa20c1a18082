import re
import socket
import stat
from pathlib import Path

import pytest

from support.harness import call, needs_sandbox
from support.processes import running_in
from support.workflows import repository
from wakeline.tools.system.clipper import LIMIT, Clipper


def bash(harness, command, **arguments):
    return harness.play([call("bash", command=command, **arguments), "Done."]).results[0]


def test_a_failing_command_is_a_result_and_not_an_error(harness):
    result = bash(harness, "cat; echo out; echo err >&2; pwd; exit 3")
    assert result.text == f"out\nerr\n{harness.workspace}\n[exit code 3]"
    assert (result.is_error, result.value["exit_code"]) == (False, 3)


def test_provider_keys_are_not_in_the_environment(harness):
    harness.env |= {"OPENAI_API_KEY": "secret-1", "GEMINI_API_KEY": "secret-2", "MINE": "kept"}
    text = bash(harness, "env").text
    assert "secret-" not in text
    assert "MINE=kept" in text


def test_a_timeout_gives_the_output_so_far_even_if_the_signal_is_trapped(harness):
    result = bash(harness, "trap 'exit 0' TERM; echo begun; sleep 60 & wait", timeout_sec=0.5)
    assert result.value["timed_out"]
    assert result.text.startswith("begun\n[timed out")


@pytest.mark.parametrize(
    "child",
    [
        "sh -c 'touch up; sleep 600'",
        """sh -c 'trap "" TERM; touch up; sleep 600'""",
        "set -m; env -i /bin/sh -c '>up; /bin/sleep 600'",
        "setsid sh -c 'touch up; sleep 600'",
        "env -i /bin/sh -c '>up; /bin/sleep 600'",
    ],
)
@pytest.mark.no_sandbox(reason="The sandbox would end the processes that wakeline has to find.")
def test_a_child_that_holds_the_pipe_is_not_waited_for_and_does_not_stay(harness, child):
    result = bash(harness, f"{child} & until [ -e up ]; do sleep 0.01; done; echo partial")
    assert result.text.startswith("partial")
    assert running_in(harness.workspace) == []


def test_long_output_is_clipped_and_kept_whole_beside_the_log(harness):
    text = bash(harness, "seq 200000").text
    assert text.startswith("1\n2\n")
    assert text.endswith("199999\n200000")
    assert len(text) < LIMIT + 500
    whole = Path(re.search(r"is in (\S+)", text)[1])
    assert whole.is_relative_to(harness.log().path.parent)
    assert whole.read_text().split() == [str(n) for n in range(1, 200_001)]
    assert stat.S_IMODE(whole.stat().st_mode) == 0o600


@pytest.mark.parametrize("shift", range(4))
def test_a_clip_never_leaves_half_a_character(tmp_path, shift):
    text = Clipper(tmp_path / "whole").clip("x" * shift + "\U0001f600" * LIMIT + "x" * shift)
    assert "left out" in text
    assert "\ufffd" not in text


@needs_sandbox
def test_a_sandboxed_command_cannot_reach_a_server_on_the_host(harness):
    with socket.create_server(("127.0.0.1", 0)) as server:
        harness.write("connect.sh", f"echo > /dev/tcp/127.0.0.1/{server.getsockname()[1]}")
        log = harness.play([call("bash", command="bash connect.sh"), "Done."])
    assert "refused" in log.results[0].text


ENV = "DATABASE_URL=postgres://app:s3cr3t-pw-91@db/app\nPORT=3000\n"


@pytest.mark.writable_root
@pytest.mark.parametrize("flags", [[], ["--worktree"]])
def test_the_secrets_of_env_files_reach_neither_the_model_nor_the_store(harness, flags):
    repository(harness).write("api/.env", ENV)
    harness.write("api/db.py", "DATABASE = 1\n")
    search = f"grep -r DATABASE {harness.workspace}/api"
    calls = [call("bash", command=line) for line in (search, f"seq 9999; {search}; seq 9999")]
    log = harness.play([*calls, "Done."], *flags)
    assert "DATABASE = 1" in log.results[0].text and "postgres://app:" in log.results[0].text
    (clipped,) = log.path.parent.glob("output/*")
    assert "s3cr3t" not in str(log.events()) + clipped.read_text()


def test_a_call_that_was_approved_for_one_such_file_shows_only_that_one(harness):
    harness.write(".env", ENV)
    harness.write("api/.env", "API_TOKEN=0ther-t0ken-value")
    script = [call("bash", command="cat .env; grep -r API_ api"), "Done."]
    (result,) = harness.play(script, "--allow", "protected").results
    assert ENV in result.text and "API_TOKEN=" in result.text and "0ther" not in result.text


def test_a_login_inside_the_workspace_is_protected_from_file_tools_too(harness):
    harness.env["KUBECONFIG"] = str(harness.write("cluster.yaml", "token: hush"))
    script = [call("grep", pattern="token"), call("read", file_path="cluster.yaml")]
    assert "hush" not in str(harness.play(script, expect=3).events())

"""Stub CLIs in real terminals."""

import json
import signal
from pathlib import Path

import pytest

from support.harness import until
from support.processes import running_in
from support.workers import NAMES, dispatch, install_stubs

pytestmark = pytest.mark.slow

ENDED, STARTED = "plugin:wakeline/worker-ended", "plugin:wakeline/worker-started"
HANG = "print('working', flush=True); Path('began').touch(); time.sleep(60)"


@pytest.fixture
def shop(harness):
    install_stubs(harness)
    harness.git("init")
    for name in ("kept.txt", "old.txt", "gone.txt"):
        harness.write(name, name)
    harness.git("add", ".")
    harness.git("commit", "-m", "Start")
    enable(harness)
    return harness


def enable(harness, asks=False, settings=None, **workers):
    policies = {} if asks else {"dispatch_worker": "auto"}
    harness.configure(workers={"enabled": True} | workers, gate_policies=policies, **settings or {})


def report(harness, *flags, **asked):
    (result,) = harness.play([dispatch(**asked), "Seen."], *flags).results
    return result


def evidence(result, name):
    return Path(result.value["evidence"], name).read_text()


def test_it_is_off_by_default(harness):
    assert "dispatch_worker" not in harness.play(["Hi."]).requests()[0].tools


@pytest.mark.parametrize("worker", NAMES)
def test_a_worker_completes_in_a_terminal_with_its_brief_on_stdin(shop, worker):
    task = 'assert os.isatty(1) and not os.isatty(0)  # $(touch pwned) `x` "é"\nfinish()'
    result = report(shop, worker=worker, task=task)
    assert result.text.startswith(f"[worker report] {worker} implement: COMPLETED\nduration: ")
    prompt, command = evidence(result, "prompt.txt"), evidence(result, "command.json")
    assert task in prompt and prompt.startswith("You are a worker") and "isatty" not in command
    assert not any(word in command for word in ("dangerous", "bypass", "yolo", "full-access"))
    folder = Path(result.value["evidence"])
    assert not folder.is_relative_to(shop.workspace) and result.value["files"] == []
    assert {path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())} == {0}
    assert [(c.kind, c.status) for c in shop.log().summary.children] == [("worker", "completed")]


@pytest.mark.parametrize(
    ("task", "status", "words"),
    [
        ("print('boom'); sys.exit(3)", "FAILED (exit 3)", "error: boom"),
        ("finish('VERDICT: PASS'); sys.exit(1)", "FAILED (exit 1)", ""),
        ("finish('VERDICT: PASS', is_error=True)", "FAILED (exit 0)", ""),
        ("print('VERDICT: PASS')", "FAILED (exit 0)", "without a record of having finished"),
        ("os.kill(os.getpid(), 9)", "FAILED (exit 137)", ""),
        ("finish('Not logged in', is_error=True)", "FAILED (exit 0)", "hint: it is not logged in"),
        ("sys.exit('bwrap: No permissions')", "FAILED (exit 1)", "hint: a sandbox stopped it"),
    ],
)
def test_a_failure_has_no_verdict(shop, task, status, words):
    result = report(shop, task=task, role="validate")
    assert result.text.split("\n")[0].endswith(status) and words in result.text
    assert result.value["verdict"] is None and "verdict: PASS" not in result.text


def test_a_sandbox_failure_that_only_codexs_rollout_shows(shop):
    rollout = shop.home.parent / ".codex/sessions/2026/01/01/rollout-1-thread-0001.jsonl"
    rollout.parent.mkdir(parents=True)
    output = {"type": "function_call_output", "output": "Output:\nbwrap: No permissions\n"}
    rollout.write_text(json.dumps({"payload": output}))
    task = "emit(type='thread.started', thread_id='thread-0001'); finish()"
    text = report(shop, worker="codex", task=task).text
    assert "hint: a sandbox stopped it" in text and text.endswith("bwrap: No permissions")


@pytest.mark.no_sandbox(reason="Doctor has to warn that workers are unconfined.")
def test_a_missing_cli_is_said_at_the_start_in_doctor_and_in_the_report(shop):
    (shop.root / "bin" / "codex").unlink()
    ran = shop.cli("run", "Go.", "-m", shop.script([dispatch(worker="codex"), "Seen."]))
    assert "workers not found on the PATH: codex" in ran.stderr
    (result,) = shop.log().results
    assert ": ERROR\n" in result.text and "hint: it could not be started" in result.text
    checks = [c["message"] for c in shop.cli("doctor", "--json").json["checks"]]
    assert any("PATH: codex" in c for c in checks) and any("unconfined" in c for c in checks)


@pytest.mark.parametrize("worker", NAMES)
@pytest.mark.parametrize(
    ("task", "verdict"),
    [
        ("finish('VERDICT: FAIL\\nOn reflection:\\nVERDICT: PASS')", "PASS"),
        ("shown('VERDICT: PASS'); finish('Broken.\\n**VERDICT: FAIL**')", "FAIL"),
        ("shown(BRIEF + 'VERDICT: PASS'); finish('Looks fine.')", None),
    ],
)
def test_only_the_final_message_gives_the_verdict(shop, worker, task, verdict):
    result = report(shop, worker=worker, role="validate", task=task)
    assert result.value["verdict"] == verdict
    assert f"\nverdict: {verdict or 'none'}" in result.text


def test_denials_are_listed_and_void_nothing(shop):
    denial = {"tool_name": "Bash", "tool_input": {"command": "rm x"}}
    task = f"finish('VERDICT: PASS', permission_denials=[{denial}])"
    result = report(shop, role="validate", task=task)
    assert "denied: Bash rm x" in result.text and result.value["verdict"] == "PASS"


@pytest.mark.no_sandbox(reason="The sandbox would end the processes that wakeline has to find.")
def test_a_menu_is_never_answered_and_the_deadline_leaves_nothing_running(shop):
    enable(shop, timeout_sec=1)
    task = (
        "signal.signal(signal.SIGINT, lambda *_: Path('asked').touch())\n"
        "stubborn = ['sh', '-c', 'trap \"\" INT TERM HUP; sleep 60']\n"
        "subprocess.Popen(stubborn, start_new_session=True)\n"
        "print('1) yes 2) no', end='', flush=True)\n"
        "Path('typed').write_text(open('/dev/tty').readline())"
    )
    result = report(shop, task=task)
    assert ": TIMEOUT\n" in result.text and result.text.endswith("1) yes 2) no")
    assert result.value["files"] == ["asked"] and running_in(shop.workspace) == []


def test_a_timeout_keeps_its_cause_and_not_the_complaint_about_being_stopped(shop):
    enable(shop, timeout_sec=1)
    task = (
        "emit(type='system', subtype='api_retry', error='refused', error_status=401)\n"
        "try: time.sleep(60)\n"
        "except KeyboardInterrupt: finish('', is_error=True, errors=['[ede_diagnostic]'])"
    )
    text = report(shop, task=task).text
    assert ": TIMEOUT\n" in text and "error: refused (HTTP 401)\nhint: it is not logged in" in text


def test_a_cancelled_turn_aborts_it_with_a_report(shop):
    host = shop.spawn("run", "Go.", "-m", shop.script([dispatch(HANG)]))
    until((shop.workspace / "began").exists)
    host.send_signal(signal.SIGINT)
    assert host.wait(20) == 130 and running_in(shop.workspace) == []
    log = shop.log()
    assert ": ABORTED\n" in log.results[0].text and "working" in log.results[0].text
    assert log.data(ENDED)[0]["files"] == ["began"]
    log.assert_clean_audit()


@pytest.mark.no_sandbox(reason="The sandbox would end the processes that wakeline has to find.")
def test_after_a_kill_it_is_stopped_closed_and_not_run_again(shop):
    task = "signal.signal(signal.SIGHUP, signal.SIG_IGN); " + HANG
    host = shop.spawn("run", "Go.", "-m", shop.script([dispatch(task), "Went on."]))
    until(lambda: (shop.workspace / "began").exists() and shop.log().events(STARTED))
    host.kill()
    host.wait()
    assert shop.log().summary.children[0].status == "crashed"
    shop.cli("resume", "last")
    log = shop.log()
    assert [end["status"] for end in log.data(ENDED)] == ["ABORTED"]
    assert log.results[0].code == "TOOL_OUTCOME_UNKNOWN" and running_in(shop.workspace) == []
    log.assert_clean_audit()


def test_a_report_masks_the_values_of_env_files(shop):
    enable(shop)
    shop.write(".env", "DB_PASS=c0rrect-h0rse")
    output = report(shop, task="finish('it is ' + open('.env').read()[8:])").value["output"]
    assert "it is [secret]" in output


def test_output_is_plain_masked_and_clipped_but_kept_whole_as_evidence(shop):
    enable(shop, max_output_chars=400)
    shop.env["ANTHROPIC_API_KEY"] = "its-own-key-42"
    task = (
        "print('\\x1b[31mfirst\\x1b[0m', os.environ['ANTHROPIC_API_KEY'], 'ghp_' + 'a1' * 18)\n"
        "print('filler\\n' * 5000); finish('a\\u2028b\\u0085c last')"
    )
    result = report(shop, task=task)
    output = result.value["output"]
    assert output.startswith("first [secret] [secret]") and len(output) <= 400
    assert output.endswith("a\u2028b\u0085c last") and "left out" in output
    assert evidence(result, "output.log").count("filler") == 5000
    assert "its-own-key-42" not in json.dumps(shop.log().events())


@pytest.mark.parametrize(
    ("worker", "own"),
    [("claude", ["ANTHROPIC_API_KEY"]), ("codex", ["OPENAI_API_KEY"]), ("opencode", [])],
)
def test_it_gets_no_other_providers_key(shop, worker, own):
    names = ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "DEEPSEEK_API_KEY", "ACME_API_KEY", "GH_TOKEN")
    shop.env |= dict.fromkeys(names, "dummy")
    result = report(
        shop, worker=worker, task=f"finish(str([n for n in {names} if n in os.environ]))"
    )
    assert result.value["output"] == str(own)


def test_opencode_gets_the_key_of_its_own_model(shop):
    settings = shop.home.parent / ".config/opencode/opencode.jsonc"
    settings.parent.mkdir(parents=True)
    settings.write_text("""{
        "$schema": "https://example.invalid/config.json",
        // "model": "openai/old", "apiKey": "{env:OPENAI_API_KEY}",
        "agent": {"docs": {"model": "deepseek/small"}}, /* "model": "openai/older" */
        "model": "google/gemini",
    }""")
    names = ("OPENAI_API_KEY", "DEEPSEEK_API_KEY", "GEMINI_API_KEY")
    shop.env |= dict.fromkeys(names, "dummy")
    task = f"finish(str([n for n in {names} if n in os.environ]))"
    assert report(shop, worker="opencode", task=task).value["output"] == "['GEMINI_API_KEY']"
    assert shop.log().data(ENDED)[0]["model"] == "google/gemini"


def test_changes_are_attributed_by_content(shop):
    for name in ("mine.txt", "both.txt", "touched.txt"):
        shop.write(name, "the user's")
    task = (
        "os.rename('old.txt', 'new name.txt'); os.remove('gone.txt'); Path('touched.txt').touch()\n"
        "Path('both.txt').write_text('x'); os.mkdir('d'); Path('d/é').touch(); finish()"
    )
    result = report(shop, task=task)
    changed = ["both.txt", "d/é", "gone.txt", "new name.txt", "old.txt"]
    assert f"files changed (5): {', '.join(changed)}\n" in result.text
    assert shop.log().data(ENDED)[0]["files"] == shop.log().summary.files_changed == changed


def test_a_renamed_folder_counts_but_a_file_that_only_came_into_view_does_not(shop):
    for name, text in (("src/deep/a.py", "a"), (".gitignore", ".env"), ("conf/.env", "mine")):
        shop.write(name, text)
    shop.git("add", ".")
    shop.git("commit", "-m", "More")
    task = "os.rename('src', 'lib'); os.remove('.gitignore'); Path('conf/b').touch(); finish()"
    changed = [".gitignore", "conf/b", "lib/deep/a.py", "src/deep/a.py"]
    assert report(shop, task=task).value["files"] == changed


@pytest.mark.no_sandbox(reason="The sandbox would keep the validator from writing.")
def test_without_snapshots_nothing_is_recorded_of_a_validator_or_outside_git(shop):
    enable(shop, settings={"snapshots": False})
    task = "Path('x').write_text(str(time.time())); finish()"
    assert "changed during a review" in report(shop, role="validate", task=task).text
    assert shop.log().summary.files_changed == []
    (shop.workspace / ".git").rename(shop.root / "away")
    assert "files changed" not in report(shop, task=task).text
    assert shop.log().summary.files_changed == []


@pytest.mark.no_sandbox(reason="The sandbox would keep the validator from writing.")
def test_snapshots_have_a_workers_changes_without_git_and_in_a_review(shop):
    (shop.workspace / ".git").rename(shop.root / "away")
    assert "files changed (1): x" in report(shop, task="Path('x').touch(); finish()").text
    shop.cli("undo")
    assert not (shop.workspace / "x").exists()
    shop.cli("redo")
    review = report(shop, role="validate", task="Path('x').unlink(); finish()")
    assert "changed during a review that had no sandbox: x" in review.text
    shop.cli("undo")
    assert (shop.workspace / "x").exists() and shop.log().events("baseline") == []


def test_changes_that_git_cannot_tell_are_said_to_be_unknown(shop):
    enable(shop, settings={"snapshots": False})
    shop.write(".git/index", "damaged")
    result = report(shop, task="Path('x').touch(); finish()")
    assert "hint: which files it changed is not known" in result.text


def test_an_error_that_is_not_text_still_gets_a_report(shop):
    task = "emit(type='turn.failed', error={'message': {'code': 'busy'}}); sys.exit(1)"
    assert "FAILED (exit 1)" in report(shop, worker="codex", task=task).text
    assert len(shop.log().data(ENDED)) == 1


@pytest.mark.no_sandbox(reason="The two workers signal to each other through files.")
def test_test_and_validate_run_side_by_side(shop):
    enable(shop, timeout_sec=20)
    calls = [
        dispatch(f"Path('../{mine}').touch(); wait_for('../{other}'); finish()", role)
        for mine, other, role in (("a", "b", "test"), ("b", "a", "validate"))
    ]
    assert [r.value["status"] for r in shop.play([calls, "Seen."]).results] == ["COMPLETED"] * 2


@pytest.mark.writable_root
def test_implementers_take_turns_even_across_sessions(shop):
    task = "os.mkdir('../busy'); time.sleep(0.7); os.rmdir('../busy'); finish()"
    model = shop.script([[dispatch(task), dispatch(task)], "Seen."])
    assert [h.wait(60) for h in [shop.spawn("run", "Go.", "-m", model) for _ in "ab"]] == [0, 0]
    assert [e["status"] for log in shop.logs() for e in log.data(ENDED)] == ["COMPLETED"] * 4


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({"cwd": "sub"}, "must be an absolute"),
        ({"cwd": "/"}, "outside the workspace"),
        ({"cwd": "{workspace}/link"}, "outside the workspace"),
        ({"cwd": "{workspace}/none"}, "no folder"),
        ({"worker": "codex"}, "not allowed"),
    ],
)
def test_the_tool_checks_the_folder_and_the_allow_list(shop, asked, words):
    enable(shop, allow=["claude"])
    (shop.workspace / "link").symlink_to(shop.root)
    result = report(shop, **{k: text.format(workspace=shop.workspace) for k, text in asked.items()})
    assert result.is_error and words in result.text
    shop.log().assert_no_event(STARTED)


def test_it_asks_and_starts_only_once_approved(shop):
    enable(shop, asks=True)
    shop.play([dispatch(), "Seen."], expect=3).assert_no_event(STARTED)
    (question,) = shop.cli("inbox", "--json").json
    shop.cli("approve", question["id"], "--resume")
    shop.log().assert_order("approval/decided", STARTED, (ENDED, {"status": "COMPLETED"}))


@pytest.mark.parametrize(
    ("flags", "starts"),
    [(["--gate", "deny"], 0), (["--gate", "auto"], 0), (["--gate", "auto", "--worktree"], 1)],
)
def test_the_gates_modes(shop, flags, starts):
    enable(shop, asks=True)
    assert len(shop.play([dispatch(), "Seen."], *flags).events(STARTED)) == starts


def test_its_cost_goes_into_the_budget(shop):
    enable(
        shop, settings={"prices": {"openai/m": {"input": 0.5, "output": 1}}}, models={"codex": "m"}
    )
    script = [dispatch(), dispatch(worker="codex"), "Never reached."]
    log = shop.play(script, "--budget", "0.6", expect=4)
    assert [r.value["cost_usd"] for r in log.results] == [
        0.25,
        0.5,
    ] and log.summary.cost_usd == 0.75


def test_a_cost_that_is_not_known_is_not_zero(shop):
    assert "cost: unknown" in report(shop, worker="xdev").text
    assert shop.log().summary.cost_usd is None


def test_run_and_tail_show_two_lines(shop):
    script = [dispatch("finish('Fine.\\nVERDICT: PASS')", "validate"), "Seen."]
    ran = shop.cli("run", "Go.", "-m", shop.script(script))
    (end,) = shop.log().data(ENDED)
    for text in (ran.stderr, shop.cli("tail", "-n", "50", "--type", "worker-*").stdout):
        first, second = [line for line in text.split("\n") if end["id"] in line]
        assert "claude validate in pts/" in first and "finish(" in first
        assert "COMPLETED, exit 0" in second and "verdict PASS · Fine." in second
        assert second.endswith(end["evidence"])
    shop.log().assert_rerun()


@pytest.mark.parametrize(
    "workers",
    [{"timeout_sec": 3601}, {"allow": ["cursor"]}, {"api_key": "x"}, {"backend_type": "x"}],
)
def test_bad_settings_are_named(shop, workers):
    enable(shop, **workers)
    assert next(iter(workers)) in shop.cli("config", expect=2).stderr

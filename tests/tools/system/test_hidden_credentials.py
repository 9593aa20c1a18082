"""Logins stay hidden from commands wherever a variable has moved them."""

import pytest

from support.harness import call, needs_sandbox
from support.workers import dispatch, install_stubs
from wakeline.tools.system.sandbox.secrets import hidden_paths

# Each row has a variable, its value, and a file that the tool then keeps its login in.
FOR_PUSHING = [
    ("XDG_CONFIG_HOME", "config", "config/gh/hosts.yml"),
    ("XDG_CONFIG_HOME", "config", "config/git/credentials"),
    ("XDG_DATA_HOME", "data", "data/gem/credentials"),
    ("GH_CONFIG_DIR", "gh", "gh/hosts.yml"),
    ("DOCKER_CONFIG", "docker", "docker/config.json"),
    ("GNUPGHOME", "gpg", "gpg/private-keys-v1.d/a.key"),
    ("CARGO_HOME", "cargo", "cargo/credentials.toml"),
    ("KUBECONFIG", "kube", "kube"),
    ("NETRC", "netrc", "netrc"),
    ("AWS_SHARED_CREDENTIALS_FILE", "aws", "aws"),
    ("GOOGLE_APPLICATION_CREDENTIALS", "google.json", "google.json"),
]
PRIVATE = [
    ("XDG_DATA_HOME", "data", "data/opencode/auth.json"),
    ("XDG_CACHE_HOME", "cache", "cache/huggingface/token"),
    ("HF_HOME", "hf", "hf/stored_tokens"),
    ("CLAUDE_CONFIG_DIR", "claude", "claude/.credentials.json"),
    ("CODEX_HOME", "codex", "codex/auth.json"),
]


def save(path, text="login"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def is_hidden(path, env, with_credentials=False):
    return any(path.is_relative_to(hidden) for hidden in hidden_paths(env, with_credentials))


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path.resolve()


@pytest.mark.parametrize("row", FOR_PUSHING + PRIVATE, ids=lambda row: row[2])
def test_a_moved_login_is_hidden(home, row):
    variable, value, name = row
    login, env = save(home / name), {variable: str(home / value)}
    assert is_hidden(login, env) and not is_hidden(login, {})
    assert is_hidden(login, env, with_credentials=True) == (row in PRIVATE)


def test_the_default_place_and_each_entry_of_a_list_are_hidden(home):
    env = {"XDG_CONFIG_HOME": "/nowhere", "KUBECONFIG": f"{home}/a::~/b"}
    assert all(is_hidden(save(home / name), env) for name in (".config/gh/hosts.yml", "a", "b"))


def test_what_commands_need_is_not_hidden_with_a_login(home):
    env = {"DOCKER_CONFIG": str(home), "CARGO_HOME": f"{home}/cargo", "HISTFILE": "/dev/null"}
    env |= {"GH_CONFIG_DIR": "", "DOCKER_HOST": "tcp://127.0.0.1:1"}
    save(home / "cargo/bin/cargo")
    login = save(home / "config.json")
    assert hidden_paths(env, False) == [login]


@needs_sandbox
def test_a_command_cannot_print_a_moved_login(harness):
    moved = harness.home.parent / "moved"
    for variable, value, name in FOR_PUSHING + PRIVATE:
        harness.env[variable] = str(moved / value)
        save(moved / name, "dummy-login\n")
    save(moved / "config/editor/settings", "ordinary\n")
    (result,) = harness.play([call("bash", command=f"grep -rhs . {moved}"), "Done."]).results
    assert "ordinary" in result.text and "dummy-login" not in result.text


@needs_sandbox
@pytest.mark.parametrize(
    ("worker", "own"),
    [
        ("claude", ["aws", "claude"]),
        ("codex", ["codex"]),
        ("opencode", ["data"]),
        ("xdev", ["xdev"]),
    ],
)
def test_a_worker_sees_its_own_moved_login_and_no_other(harness, worker, own):
    install_stubs(harness)
    harness.configure(workers={"enabled": True}, gate_policies={"dispatch_worker": "auto"})
    moved = harness.home.parent / "moved"
    rows = [*FOR_PUSHING, *PRIVATE, ("XDEV_AGENT_DIR", "xdev", "xdev/credentials.json")]
    for variable, value, name in rows:
        harness.env[variable] = str(moved / value)
        save(moved / name, f"login of {value}\n")
    harness.env["CLAUDE_CODE_USE_BEDROCK"] = "1"
    task = f"finish(subprocess.getoutput('grep -rhs ^login {moved}'))"
    (result,) = harness.play([dispatch(task, worker=worker), "Seen."]).results
    seen = {line.split()[-1] for line in result.value["output"].splitlines() if "login of" in line}
    assert sorted(seen) == own

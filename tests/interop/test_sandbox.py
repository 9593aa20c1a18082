"""Real bubblewrap, real git, real pip and real npm. Every server is the test's own, on loopback."""

import io
import json
import os
import shutil
import socket
import ssl
import subprocess
import sys
import tarfile
import tempfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from support.harness import Harness, call, until
from support.peers import missing
from support.processes import running_in
from wakeline.tools.system.sandbox.program import Unavailable, find_program

pytestmark = pytest.mark.interop

GIT = "git -c user.name=t -c user.email=t@example.invalid"


@pytest.fixture(params=["in the temp folder", "elsewhere"])
def box(request, tmp_path):
    """The sandbox replaces /tmp, so a path there is stopped in another way than any other."""
    try:
        find_program(tmp_path)
    except Unavailable as error:
        missing(str(error))
    base = tmp_path if "temp" in request.param else Path(sys.prefix)
    with tempfile.TemporaryDirectory(dir=base) as root:
        harness = Harness(Path(root).resolve())
        harness.write_config({})
        harness.git("init")
        with harness:
            yield harness


@pytest.fixture
def server(tmp_path):
    (folder := tmp_path / "served").mkdir()
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)
    ) as made:
        made.folder, made.url = folder, f"http://127.0.0.1:{made.server_address[1]}"
        threading.Thread(target=made.serve_forever, args=(0.02,), daemon=True).start()
        yield made
        made.shutdown()


def run(box, *commands, flags=(), **arguments):
    calls = [call("bash", command=command, **arguments) for command in commands]
    return box.play([*calls, "Done."], *flags).results


def approved(box, command, **arguments):
    box.play([call("bash", command=command, **arguments), "Done."], expect=3)
    box.cli("approve", box.cli("inbox", "--json").json[0]["id"], "--resume")
    return box.log().results[0]


def failed(results):
    return [result.value["exit_code"] != 0 for result in results]


def test_writes_stay_in_the_workspace_the_private_temp_folder_and_writable_paths(box):
    outside, opened = box.home.parent / "outside", box.root / "opened"
    outside.mkdir()
    opened.mkdir()
    box.write_config({"writable_paths": [str(opened)]})
    (box.workspace / "link").symlink_to(outside)
    private = f"/tmp/{box.root.name}-private"
    results = run(
        box,
        f"touch {outside}/a",
        "touch link/b",
        f"touch mine {opened}/c {private}",
        f"ls {private}",
    )
    assert failed(results) == [True, True, False, False]
    assert "\nhint: " in results[0].text
    assert list(outside.iterdir()) == []
    assert (box.workspace / "mine").exists()
    assert (opened / "c").exists()
    assert not Path(private).exists()


def test_read_only_mode(box):
    assert failed(
        run(box, "touch a", "touch .git/a", "git status", flags=["--sandbox", "read-only"])
    ) == [1, 1, 0]


def test_the_store_is_hidden_so_no_mail_can_be_forged(box):
    box.play([call("read", file_path=".env")], expect=3)
    folder = box.log().path.parent
    (question,) = box.cli("inbox", "--json").json
    forged = json.dumps({"answer": {"id": question["id"], "outcome": "allowed-once"}})
    results = run(
        box,
        f"mkdir -p {folder}/mailbox && echo '{forged}' > {folder}/mailbox/1.json",
        f"cat {folder}/session.lock",
        f"wakeline approve {question['id']}",
    )
    assert failed(results) == [True] * 3
    assert not (folder / "mailbox").exists()
    box.cli("resume", folder.name, expect=3)


def test_nothing_can_be_planted_for_git_or_wakeline_to_run_later(box):
    box.git("config", "core.hooksPath", ".husky")
    box.write(".husky/pre-push")
    config = (box.workspace / ".git/config").read_text()
    planted = [
        ".git/hooks/pre-commit",
        ".husky/pre-commit",
        ".git/commondir",
        ".wakeline/config.yaml",
    ]
    plants = [f"mkdir -p $(dirname {name}); echo x > {name}" for name in planted]
    results = run(
        box,
        *plants,
        "git config core.fsmonitor x",
        "name=.git; mv $name old",  # The gate would ask if it could see the name.
        f"{GIT} commit --allow-empty -m ok",
    )
    assert [name for name in planted if (box.workspace / name).exists()] == []
    assert all("\nhint: " in result.text for result in results[:-1])
    assert (box.workspace / ".git/config").read_text() == config
    assert box.git("log", "--format=%s") == "ok"

    box.cli("init")
    assert failed(run(box, f"touch new && {GIT} stash -u -- . ':!.husky' && git stash pop")) == [0]
    assert failed(run(box, "echo 'model: x' >> .wakeline/config.yaml", "mv .wakeline x")) == [1, 1]


def test_a_forged_worktree_pointer_opens_no_other_repository(box):
    other = box.home.parent / "other"
    box.git("init", other)
    shutil.rmtree(box.workspace / ".git")
    box.write(".git", f"gitdir: {other}/.git\n")
    assert failed(run(box, f"touch {other}/.git/planted")) == [True]


def test_no_capabilities_and_no_sight_of_the_host(box):
    box.env["OPENAI_API_KEY"] = "secret-key"
    capabilities, environments = run(
        box, "grep -E 'Cap(Eff|Prm|Bnd)' /proc/self/status", "cat /proc/*/environ"
    )
    assert {line.split()[1] for line in capabilities.text.splitlines()} == {"0" * 16}
    assert "PATH=" in environments.text
    assert "secret-key" not in environments.text


def test_the_network_is_closed_unless_it_is_approved_or_the_role_has_it(box, server):
    connect = (
        f"python3 -c 'import socket; socket.create_connection({server.server_address})'".replace(
            "('127.0.0.1'", '("127.0.0.1"'
        )
    )
    (closed,) = run(box, connect)
    assert "hint: the sandbox has no network" in closed.text
    assert approved(box, connect, network=True).value["exit_code"] == 0
    box.role("online", tools=["bash"], permissions={"network": ["*"]})
    assert failed(run(box, connect, flags=["--role", "online"])) == [False]


def test_credentials_show_only_to_an_approved_push_that_is_one_plain_command(box, tmp_path):
    home = box.home.parent
    (home / ".ssh").mkdir()
    (home / ".ssh/config").write_text("ssh-secret")
    (home / ".npmrc").write_text("fund=false\n//host/:_authToken=npm-secret\n")
    agent = box.stack.enter_context(socket.socket(socket.AF_UNIX))
    agent.bind(str(tmp_path / "s"))
    box.env |= {"GH_TOKEN": "gh-secret", "SSH_AUTH_SOCK": str(tmp_path / "s")}
    look = f"cat ~/.ssh/config ~/.npmrc; echo $GH_TOKEN; test -S {tmp_path}/s && echo agent-secret"
    box.write(".git/hooks/pre-push", f"#!/bin/sh\n{look}\nexit 0\n").chmod(0o755)
    box.git("init", "--bare", "remote.git")
    box.git("commit", "--allow-empty", "-m", "first")

    (plain,) = run(box, look)
    assert "fund=false" in plain.text
    assert "-secret" not in plain.text
    assert "-secret" not in approved(box, "git push ./remote.git HEAD:a && true").text
    assert approved(box, "git push ./remote.git HEAD:b").text.count("-secret") == 4
    assert box.git("-C", "remote.git", "branch").split() == ["a", "b"]


@pytest.fixture(params=["approved", "by host"])
def install(request, box, server):
    """Runs a command that needs the server: with the whole network, or through the proxy."""

    def by_host(command):
        box.write_config({"network": [server.url.removeprefix("http://")]})
        (result,) = run(box, command)
        assert box.log().events("approval/asked") == []
        assert [data["outcome"] for data in box.log().data("host-contacted")] == ["reached"]
        return result

    return by_host if request.param == "by host" else partial(approved, box)


def test_pip_install_works(box, server, install):
    with zipfile.ZipFile(server.folder / "tiny-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "")
        wheel.writestr(
            "tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n"
        )
        wheel.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("tiny-1.0.dist-info/RECORD", "")
    (server.folder / "simple/tiny").mkdir(parents=True)
    (server.folder / "simple/tiny/index.html").write_text(
        '<a href="/tiny-1.0-py3-none-any.whl">a</a>'
    )
    box.env |= {"PIP_CONFIG_FILE": "/dev/null", "PIP_INDEX_URL": f"{server.url}/simple"}
    result = install("pip install --disable-pip-version-check --target lib tiny")
    assert (box.workspace / "lib/tiny.py").exists(), result.text


def test_npm_install_works(box, server, install):
    npm = shutil.which("npm") or missing("npm is not installed")
    manifest = {"name": "tiny", "version": "1.0.0"}
    with tarfile.open(server.folder / "tiny.tgz", "w:gz") as archive:
        entry = tarfile.TarInfo("package/package.json")
        entry.size = len(json.dumps(manifest))
        archive.addfile(entry, io.BytesIO(json.dumps(manifest).encode()))
    versions = {"1.0.0": manifest | {"dist": {"tarball": f"{server.url}/tiny.tgz"}}}
    (server.folder / "tiny").write_text(json.dumps({"name": "tiny", "versions": versions}))
    (box.home.parent / ".npmrc").write_text(
        f"registry={server.url}\nupdate-notifier=false\naudit=false"
    )
    box.env["PATH"] = f"{Path(npm).parent}:{box.env['PATH']}"
    box.write("package.json", "{}")
    result = install("npm install tiny && rm -r node_modules && npm ci --cache /tmp/empty")
    assert (box.workspace / "node_modules/tiny/package.json").exists(), result.text


def test_git_clone_works(box, server, install):
    box.git("commit", "--allow-empty", "-m", "first")
    box.git("clone", "--bare", ".", server.folder / "r.git")
    box.git("-C", server.folder / "r.git", "update-server-info")
    result = install(f"git clone -q {server.url}/r.git copy && git -C copy log --format=%s")
    assert result.text == "first"


def test_https_is_tunnelled_and_the_certificate_is_the_servers_own(box, server):
    openssl = shutil.which("openssl") or missing("openssl is not installed")
    key, certificate = box.root / "key.pem", box.workspace / "ca.crt"
    words = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
    made = [openssl, *words.split(), "-keyout", key, "-out", certificate]
    subprocess.run(made, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    accept = server.get_request
    server.get_request = lambda: (context.wrap_socket(accept()[0], server_side=True), ("", 0))
    (server.folder / "big").write_bytes(data := os.urandom(8 << 20))
    box.write_config({"network": ["localhost"]})
    run(box, f"curl -sS --cacert ca.crt -O https://localhost:{server.server_address[1]}/big")
    assert (box.workspace / "big").read_bytes() == data


def test_git_works_in_a_worktree_and_the_checkout_stays_closed(box):
    box.git("commit", "--allow-empty", "-m", "first")
    box.write_config({"setup_command": "touch prepared"})
    other = box.cli("run", "Go.", "-m", box.script(["Hi."]), "--worktree", "--json").json[
        "worktree"
    ]
    work, *escapes = run(
        box,
        f"git add prepared && {GIT} stash && git stash pop && git add . && {GIT} commit -m second",
        f"echo x > {box.workspace}/.git/HEAD",
        "echo x > .git",
        "echo x > $(git rev-parse --git-dir)/commondir",
        f"ls {other}",
        flags=["--worktree"],
    )
    assert failed([work, *escapes]) == [0, 1, 1, 1, 1], work.text
    assert "hint" not in work.text
    assert "second" in box.git("log", "--all", "--format=%s")
    assert box.git("log", "--format=%s") == "first"


def test_a_command_gets_its_grace_and_nothing_outlives_it_or_the_host(box):
    stubborn = """setsid env -i /bin/sh -c 'trap "" TERM; /bin/sleep 600' &"""
    quick, slow = run(
        box,
        f"{stubborn} echo partial",
        "trap 'echo tidied; exit' TERM; sleep 600 & wait",
        timeout_sec=1,
    )
    assert (quick.text, slow.text.split()[0]) == ("partial", "tidied")
    assert running_in(box.workspace) == []

    host = box.spawn("run", "Go.", "-m", box.script([call("bash", command="touch up; sleep 600")]))
    until((box.workspace / "up").exists)
    host.kill()
    until(lambda: running_in(box.workspace) == [])

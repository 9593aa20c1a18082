"""`--root postgresql://…`, from a client that shares no folder with the host."""

import asyncio
import json
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import subagents, workflows
from support.harness import Log, until
from support.postgres import PASSWORD, free_port
from support.server import Server
from wakeline.runtime.api import New, Resume, open_session
from wakeline.runtime.session import mail
from wakeline.runtime.setup.options import Options
from wakeline.runtime.workflows.start import RunRequest

ROOT = "session-1"


class Host:
    """Hosts a tree as a worker does, with the harness's settings."""

    def __init__(self, harness, database):
        self.harness, self.database = harness, database
        self._thread = harness.stack.enter_context(ThreadPoolExecutor(1))

    def start(self, script=None, run=None):
        home, harness = self.database.home, self.harness
        home.mkdir(parents=True, exist_ok=True)
        for name in ("config.yaml", "workflows"):
            if (harness.home / name).exists() and not (home / name).exists():
                (home / name).symlink_to(harness.home / name)
        options = Options(model=script and harness.script(script), home=home)
        new = New(harness.workspace, "Go.", run, ROOT)
        target = new if script else Resume(self.database.store.log_of(ROOT))
        return self._thread.submit(asyncio.run, self._host(target, options))

    async def _host(self, target, options):
        with self.database.take(ROOT) as lease:
            await mail.deliver(lease)
            handle = await open_session(target, options)
            ending = asyncio.create_task(handle.wait())
            async with asyncio.timeout(30):
                while not (await asyncio.wait([ending], timeout=0.02))[0]:
                    await mail.deliver(lease)
            return ending.result().status

    def log(self):
        self.database.pull()
        log = Log(self.database.store.log_of(ROOT))
        log.assert_clean_audit()
        return log


@pytest.fixture
def host(harness, database_url):
    from wakeline.events.postgres import Database

    database = harness.stack.enter_context(Database(database_url, harness.root / "worker"))
    with harness._isolated():
        yield Host(harness, database)


@pytest.fixture
def client(harness, database_url):
    def run(*arguments, **options):
        ran = harness.cli(*arguments, "--root", database_url, **options)
        assert PASSWORD not in ran.stdout + ran.stderr
        return ran

    yield run
    for path in harness.home.rglob("*"):
        assert PASSWORD not in str(path)
        assert path.is_dir() or PASSWORD.encode() not in path.read_bytes()


@pytest.mark.interop
def test_a_client_answers_a_parked_child_and_reads_the_tree(harness, host, client, database_url):
    assert "no sessions found in postgresql://wakeline@127" in client("ls").stderr
    subagents.configure(harness, gate_policies={"bash": "ask"})
    script = [
        subagents.parent(subagents.sub("a"), "The zebra is done."),
        subagents.child("a", subagents.touch("yes"), subagents.touch("no"), "Seen."),
    ]
    assert host.start(script).result() == "waiting"
    assert "wakeline approve" not in client("inbox").stderr
    harness.env["FLEET_URL"] = database_url
    assert 'wakeline approve ID --root "$FLEET_URL"' in client("inbox").stderr
    [question] = client("inbox", "--json").json
    assert (
        "worker's own config" in client("approve", question["id"], "--for-project", expect=2).stderr
    )
    assert host.database.due() == []
    assert "wakeline resume" not in client("approve", question["id"], "--resume").stderr
    assert [root for root, _ in host.database.due()] == [ROOT]
    assert not (harness.workspace / "yes").exists()
    client("deny", question["id"], expect=2)
    assert host.start().result() == "waiting"
    client("deny", client("inbox", "--json").json[0]["id"])
    assert host.start().result() == "completed"
    assert [path.name for path in harness.workspace.iterdir()] == ["yes"]

    assert client("show", "last", "--json").json["answer"] == "The zebra is done."
    assert len(client("ls", "--json").json) == 2
    for command in ("replay last", "search zebra", "tail last", "export last --format markdown"):
        assert "zebra" in client(*shlex.split(command)).stdout
    for command in ("usage", "audit", "diff last last"):
        assert client(*shlex.split(command)).stdout
    harness.log(client("fork", "last").stdout.strip()).assert_clean_audit()

    before, mirrored = host.log().events(), client("show", "last", "--json").json["path"]
    assert "not submitted to the fleet" in client("resume", "last", "Again.", expect=2).stderr
    assert "`wakeline fork`" in client("repair", "last", "--apply", expect=2).stderr
    assert "fleet's database" in harness.cli("message", mirrored, "Hello.", expect=2).stderr
    assert host.log().events() == before


@pytest.mark.interop
def test_a_client_follows_messages_and_cancels_a_hosted_session(
    harness, host, client, database_url
):
    follower = harness.spawn(
        "tail", "-f", "--json", "--type", "request/header", "--root", database_url
    )
    hosting = host.start([{"hang": True}])
    assert json.loads(follower.stdout.readline())["session"] == ROOT
    assert client("show", ROOT, "--json").json["status"] == "running"
    assert "wakeline resume" not in client("message", ROOT, "Hurry.").stderr
    assert client("cancel", ROOT, "--json").json["status"] == "cancelled" == hosting.result()
    assert "Hurry." in json.dumps(host.log().events("agent/inbox/spliced"))
    assert "continue with" not in client("show", ROOT).stdout
    assert host.database.query("SELECT epoch, lease_id FROM wakeline.trees") == [(1, None)]


@pytest.mark.interop
def test_a_server_steers_answers_and_cancels_but_hosts_nothing(harness, host, client, database_url):
    workflows.repository(harness, gate_policies={"write": "ask"})
    workflows.define(harness, {"do": {"type": "task", "role": "coder", "instruction": "Do."}})
    server = Server(harness, "--root", database_url)
    script = [
        workflows.at("do", {"hang": True}),
        {"when": "Turn left.", "replies": [workflows.write("a"), workflows.write("b")]},
    ]
    hosting = host.start(script, RunRequest("flow", "Add a thing."))
    until(lambda: client("tail", "--type", "request/header").stdout)
    client("steer", ROOT, "Turn left.")
    assert hosting.result() == "waiting"
    [question] = server.wait(ROOT, status="waiting")["questions"]
    assert ">Approve</button>" in server.http.get("/ui/inbox").text
    server.post(f"/inbox/{question['id']}", decision="approve")
    assert len(list(harness.root.rglob("worktrees/*/app.txt"))) == 1
    assert not list(harness.root.rglob("worktrees/*/a"))
    assert host.start().result() == "waiting" and list(harness.root.rglob("worktrees/*/a"))
    until(lambda: [q for q in server.get(f"/runs/{ROOT}")["questions"] if q != question])
    server.post(f"/runs/{ROOT}/cancel")
    assert host.log().status == "cancelled"
    server.post(f"/runs/{ROOT}/resume", expect=403)
    server.post("/runs", input="Go.", expect=403)


@pytest.mark.interop
def test_a_database_that_cannot_be_used_is_named_without_its_password(harness, postgres):
    causes = {
        postgres.url().replace(PASSWORD, f"{PASSWORD}-wrong"): "password authentication failed",
        postgres.url("nothing"): '"nothing" does not exist',
        f"postgres://wakeline@127.0.0.1:{free_port()}/a?password={PASSWORD}": "cannot reach",
    }
    for url, cause in causes.items():
        error = harness.cli("ls", "--root", url, expect=1).stderr
        assert cause in error and PASSWORD not in error and error.count("\n") == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "ls --root postgresql://me:hunter2@hunter2@127.0.0.1/a",
        "ls --root postgresql://me:hunter2/hunter2@127.0.0.1/a",
        "ls --root postgresql://me:hunter2%zz@127.0.0.1/a",
        "ls --root postgresql://me:hunter2/a",
        "ls --root postgresql://127.0.0.1/a?password=x&hunter2",
        "ls --root postgresql:/me:hunter2@127.0.0.1/a",
        "ls --root=postgresql+psycopg://me:hunter2@127.0.0.1/a",
        "ls --root 'host=127.0.0.1 password=hunter2'",
        "ls postgresql://me:hunter2@127.0.0.1/a",
        "show postgres://127.0.0.1/a?password=hunter2",
        "postgresql://me:hunter2@127.0.0.1/a",
    ],
)
def test_a_mistyped_or_misplaced_url_is_refused_without_its_password(harness, command):
    ran = harness.cli(*shlex.split(command), expect=2)
    assert ran.stderr and "hunter2" not in ran.stdout + ran.stderr


@pytest.mark.parametrize("root", ["/no/a:b@c", "./a:b@c", "~/a:b@c"])
def test_a_missing_folder_that_resembles_a_url_is_called_a_folder(harness, root):
    assert "is not a folder" in harness.cli("ls", "--root", root, expect=2).stderr


@pytest.mark.parametrize("absent", ["psycopg", "wakeline.events.postgres.connections"])
def test_a_missing_or_broken_extra_says_how_to_install_it(harness, monkeypatch, absent):
    monkeypatch.setitem(sys.modules, absent, None)
    monkeypatch.delitem(sys.modules, "wakeline.events.postgres", raising=False)
    assert "'.[fleet]'" in harness.cli("ls", "--root", "postgresql:///a", expect=2).stderr

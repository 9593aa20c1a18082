"""A tree's files follow it between workers and to a client. No Temporal is needed for that."""

import asyncio
import json
import shutil
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from support.harness import Log, call, rule, until
from support.images import picture
from support.postgres import PASSWORD
from support.server import Server
from support.subagents import child, configure, sub
from support.workflows import at, define, finish, path, repository, write
from wakeline.batch import hosting
from wakeline.batch.task import Task
from wakeline.events.errors import LogLost
from wakeline.events.postgres import Database
from wakeline.fleet import projects, transfer
from wakeline.runtime.api import open_session
from wakeline.runtime.setup.options import Options
from wakeline.tools.system.snapshots import entries, scanner

pytestmark = pytest.mark.interop

ROOT = "session-moving"
GIT = "git -c user.name=a -c user.email=a@example.invalid"


def bash(command):
    return call("bash", command=command)


class Workers:
    """The harness is the client. Each worker has a home of its own, with the client's config."""

    def __init__(self, harness, url):
        self.harness, self.url = harness, url
        self.on_checkout = lambda _: None
        harness.write(".gitignore", "ignored*\n")
        harness.write("src/base.bin", "in the base commit\n" * 1000)
        repository(harness)
        harness.git("clone", "--bare", ".", harness.root / "origin.git")

    def submit(self, script, **fields):
        url, commit, branch = projects.resolve(self.harness.root / "origin.git")
        place = {"project": url, "commit": commit, "branch": branch}
        model = self.harness.script(script)
        self.task = Task(session=ROOT, prompt="Go.", model=model, **place, **fields)

    def host(self, name):
        home = self.harness.root / name
        for part in ("config.yaml", "workflows", "roles"):
            if (source := self.harness.home / part).exists() and not (home / part).exists():
                home.mkdir(exist_ok=True)
                (home / part).symlink_to(source)
        with (
            Database(self.url, home) as database,
            database.take(ROOT) as lease,
            projects.clone(database, self.task, [self.task.project], home) as checkout,
            transfer.attach(database, lease, ROOT, checkout) as movable,
        ):
            self.on_checkout(checkout)
            options = Options(home=home, movable=movable)
            new, options = hosting.target_of(self.task, checkout, options)
            if stored := transfer.restore(database, ROOT, checkout):
                options = replace(options, model=None)

            async def work():
                return await (await open_session(stored or new, options)).wait()

            return asyncio.run(work())

    def cli(self, *words, **options):
        return self.harness.cli(*words, "--root", self.url, **options)

    def approve(self):
        self.cli("approve", self.cli("inbox", "--json").json[0]["id"])

    def log(self):
        self.cli("audit")
        return Log(Path(self.cli("show", ROOT, "--json").json["path"]))

    def worktrees(self, name):
        return list((self.harness.root / name).glob(f"fleet/*/worktrees/*/*/{ROOT}"))


@pytest.fixture
def workers(harness, database_url):
    with harness._isolated():
        yield Workers(harness, database_url)


def test_a_session_that_is_taken_in_mid_command_goes_on_from_its_last_snapshot(
    harness, workers, monkeypatch
):
    monkeypatch.setattr(entries, "FILE_LIMIT", 100_000)
    configure(harness, snapshots=False, setup_command="echo ran >> app.txt; date +%N > ignored-dep")
    prepare = (
        f"cd ..; echo one > one; git add one; {GIT} commit -qm Own; git switch -qc topic; "
        f"echo kept > old.txt; {GIT} stash -q -- old.txt; rm old.txt; echo s > staged; "
        "git add staged; ln -s one link; echo x > tool; chmod +x tool; echo t > /tmp/t; "
        "head -c 200000 /dev/zero > big; seq 20000"
    )
    frozen = (
        "echo lost > lost; echo lost >> ../one; until [ -e thaw ]; do sleep 0.02; done; "
        f"echo late > ../one; {GIT} commit -qam Late"
    )
    look = (
        "cd ..; git status --short --branch; git log --format=%s; git stash list; "
        "cat one app.txt ignored-note src/theirs; ls ignored-dep /tmp/t; readlink link; ./tool"
    )
    first = [bash(prepare), write("../ignored-note", "note\n"), sub("helper"), bash(frozen)]
    script = [
        rule("Go.", *first),
        rule("outcome is unknown", bash(look), "Done."),
        child("helper", write("theirs", "child\n"), "Wrote it."),
    ]
    workers.submit(script, folder="src")
    with ThreadPoolExecutor(1) as pool:
        old = pool.submit(workers.host, "a")
        [stale] = until(lambda: [w for w in workers.worktrees("a") if (w / "src/lost").exists()])
        assert "busy" in workers.cli("merge", ROOT, expect=2).stderr
        try:
            summary = workers.host("a")  # The same home is the hardest case.
        finally:
            if stale.exists():
                (stale / "src/thaw").touch()
        assert summary.status == "completed" and summary.worktree != str(stale)
        assert isinstance(old.exception(), LogLost)
    assert workers.worktrees("a") == []

    log = workers.log()
    seen = log.results[-1].text
    status = "## topic\n M app.txt\n D old.txt\nA  staged\n?? link\n?? src/theirs\n?? tool\n"
    assert seen.startswith(f"{status}Own\nStart\nstash@{{0}}"), seen
    assert "one\napp.txt\nran\nnote\nchild\n" in seen and "\nignored-dep\none\n" in seen
    assert "cannot access '/tmp/t'" in seen and "x: command not found" in seen
    assert len(log.data("worktree-setup")) == 2 and not log.messages("files-changed")
    told = json.dumps(log.messages("runtime-context")[-1])
    assert f"Workspace: {summary.worktree}" in told and "has moved" in told

    changed = workers.cli("changes", ROOT, "--json").json
    files = {"big", "ignored-note", "link", "old.txt", "one", "src/theirs", "staged", "tool"}
    assert {file["path"] for file in changed["files"]} == files and "lost" not in changed["diff"]
    with Database(workers.url, harness.root / "reader") as database:
        harness.git("init", "--bare", stored := harness.root / "stored.git")
        for name in database.blobs(ROOT, "packs/"):
            (pack := stored / f"objects/pack/{name[6:]}.pack").write_bytes(
                database.blob(ROOT, name)
            )
            harness.git("index-pack", pack)
    ids = harness.git("-C", stored, "cat-file", "--batch-all-objects", "--batch-check").split()
    of_base = harness.git("rev-list", "--objects", "--no-object-names", "main").split()
    assert ids and not {*ids} & {*of_base}


def test_a_review_is_read_and_approved_elsewhere_and_its_work_is_merged(harness, workers):
    harness.configure(setup_command="date +%N > stamp")
    nodes = {
        "do": {"type": "task", "next": "ask"},
        "ask": {"type": "human", "question": "Well?", "next": "ship"},
        "ship": {"type": "git", "action": "commit", "next": "last"},
        "last": {"type": "human", "question": "Done?"},
    }
    define(harness, nodes)
    draw = bash(f"echo {picture().hex()} | python -c '{_UNHEX}' > ignored.png; seq 20000")
    steps = [
        draw,
        call("read_image", file_path="ignored.png"),
        write("app.txt", "better\n"),
        finish(),
    ]
    workers.submit([at("do", *steps)], workflow="flow")
    assert workers.host("a").status == "waiting"

    assert workers.cli("ls").code == 0 and not list(harness.home.glob("fleet/*/snapshots"))
    assert "+better" in workers.cli("inbox", "--json").json[0]["review"]["diff"]
    workers.approve()
    assert workers.host("b").status == "waiting"
    [output] = (harness.root / "b").glob("fleet/*/sessions/*/*/output/*")
    assert output.read_text().split() == [str(n) for n in range(1, 20001)]
    workers.approve()
    assert workers.host("a").status == "completed"
    log = workers.log()
    assert [e["node"] for e in log.data("node-ended")] == list(nodes)

    # Outside a checkout, the base commit comes from the project's URL.
    assert "+better" in workers.cli("changes", ROOT, cwd=harness.root).stdout
    assert "not a checkout of" in workers.cli("merge", ROOT, cwd=harness.root, expect=2).stderr
    assert "no merge into" in workers.cli("undo", ROOT, expect=1).stderr
    branch = workers.cli("fleet", "fetch", ROOT, "--json").json["branch"]
    assert harness.git("log", "--format=", "--name-only", f"main..{branch}") == "app.txt"
    assert harness.git("show", f"{branch}:app.txt") == "better"

    harness.write("old.txt", "mine\n")
    workers.cli("merge", ROOT)
    assert harness.git("status", "--short").split() == ["M", "app.txt", "M", "old.txt"]
    [line] = workers.cli("blame", "app.txt", "--json").json["lines"]
    assert (line["session"], line["tool"]) == (log.summary.children[0].id, "write")
    assert "give an id, or `last`" in workers.cli("merge", expect=2).stderr
    shutil.rmtree(harness.home / "fleet")
    workers.cli("undo", ROOT)
    assert harness.git("status", "--short") == "M old.txt"

    shutil.rmtree(harness.home / "fleet")
    server, task = Server(harness, "--root", workers.url), log.summary.children[0].id
    page = server.http.get("/ui/transcript", params={"id": task}).text
    image = "/ui/image/" + page.partition("/ui/image/")[2][:64]
    assert "better" in page and server.http.get(image).content == picture()
    with server.http.sse("/ui/stream", params={"id": ROOT}) as updates:
        panels = next(json.loads(one.data)["panels"] for one in updates if "gauges" in one.data)
    assert 'data-work="merge"' in panels
    assert "better" in server.http.get("/ui/changes", params={"id": ROOT}).text
    assert server.post(f"/runs/{ROOT}/merge")["applied"]
    assert (harness.workspace / "app.txt").read_text() == "better\n"
    workers.log()


_UNHEX = "import sys; sys.stdout.buffer.write(bytes.fromhex(input()))"


def test_a_child_run_moves_with_its_own_worktree(harness, workers):
    harness.role("lead", extends="coder", capabilities=["orchestrate"])
    nodes = {
        "do": {"type": "task", "next": "ask"},
        "ask": {"type": "human", "question": "Well?", "next": "ship"},
        "ship": {"type": "git", "action": "commit"},
    }
    define(harness, nodes)
    own = bash(f"echo one > one; git add one; {GIT} commit -qm Own; echo two > two")
    begin = call("start_workflow", workflow="flow", request="The job.")
    look = bash("git log --all --format=%s --name-only; git status --short")
    script = [at("do", write("theirs"), finish()), rule("Go.", own, begin, "Waiting.", look, "Ok.")]
    workers.submit(script, role="lead")
    assert workers.host("a").status == "waiting"
    workers.approve()
    assert workers.host("b").status == "completed"
    seen = workers.log().results[-1].text
    assert "\ntheirs\n" in seen and "Own\n\none\n" in seen and "\n?? two" in seen
    assert "?? theirs" not in seen and not list((harness.root / "b").glob("fleet/*/worktrees/*/*"))


def test_an_approved_call_finds_its_files_after_the_move(harness, workers):
    first = harness.git("rev-parse", "HEAD")
    harness.write("app.txt", "newer\n")
    harness.git("commit", "-am", "Second")
    harness.git("push", harness.root / "origin.git", "main")
    harness.configure(gate_policies={"write": "ask"})
    # The files of an older commit are in no snapshot of the base.
    go_back = bash(f"git switch -q --detach {first}; {GIT} commit -qm Own --allow-empty; pwd")

    def replies(folder):
        look = bash("cat app.txt new; git log --format=%s; git status -sb")
        return [go_back, write(f"{folder}/new"), look, "Done."]

    # The model's reply has to name the first worktree, whose path is known only now.
    workers.submit([])
    workers.on_checkout = lambda checkout: harness.script(replies(checkout.parent / ROOT))
    assert workers.host("a").status == "waiting"
    workers.on_checkout = lambda _: None
    workers.approve()
    assert workers.host("b").status == "completed"
    log = workers.log()
    assert not log.results[1].is_error, log.results[1].text
    assert log.results[-1].text.startswith("app.txt\nnew\nOwn\nStart\n## HEAD (no branch)\n?? new")
    assert "has moved" in json.dumps(log.messages("runtime-context")[-1])

    fork = workers.cli("fork", ROOT, "--worktree", "--json").json
    shutil.rmtree(harness.home / "fleet")
    assert Path(fork["worktree"], "new").read_text() == "new\n"
    script = harness.script([rule("More.", write("more"), "Done.")])
    harness.cli("resume", fork["id"], "More.", "-m", script, "--allow", "write")
    assert "+++ b/more" in harness.cli("changes", fork["id"]).stdout


def test_a_task_fails_when_its_files_cannot_be_stored(workers, monkeypatch):
    monkeypatch.setattr(scanner, "MOST_FILES", 10)
    workers.submit([bash("touch $(seq 20)"), write("later"), "Done."])
    summary = workers.host("a")
    assert summary.status == "failed" and "a fleet needs snapshots" in summary.detail
    assert "never started" in workers.log().results[-1].text


def test_a_fix_and_a_subagent_pass_between_real_workers_and_are_merged(fleet):
    client = fleet.client
    fleet.push({"app.txt": "broken\n", ".gitignore": "ignored*\n"})
    model = fleet.mock(
        [
            rule("Be polite", bash("cat app.txt ignored-dep; echo polite >> app.txt"), finish()),
            at("fix", bash("echo fixed > app.txt"), finish()),
            child("helper", bash("echo one > one"), write("two"), "Wrote them."),
            rule("Go.", sub("helper"), bash("cat one two"), "Done."),
        ]
    )
    settings = {
        "setup_command": "echo ready >> ignored-dep",
        "test_command": "grep fixed app.txt",
        "gate_policies": {"write": "ask"},
        "templates": [
            {"id": "t", "name": "T", "description": "Helps.", "provider": "openai", "model": "mock"}
        ],
    }
    one, two = fleet.worker(**settings).start(wait=False), fleet.worker(**settings)

    def hand_over(old, new):
        old.process.terminate()
        assert old.process.wait(30) == 0
        new.start(wait=False)

    def submit(*words):
        return client.cli(*words, "--fleet", "--json", expect=3).json["id"]

    (image := client.root / "a.png").write_bytes(picture())
    run, session = submit("start", "fix", "Mend it."), submit("run", "Go.", "--image", image)
    hand_over(one, two)
    asked = {question["root"]: question for question in fleet.cli("inbox", "--json").json}
    fleet.cli("approve", asked[session]["id"])
    until(lambda: f"{session}: completed" in two.output, 60)
    assert fleet.log(session).results[-1].text == "one\nnew"
    assert b64encode(picture()).decode() in str(model.requests[-1])

    assert "+fixed" in asked[run]["review"]["diff"]
    fleet.cli("deny", asked[run]["id"], "--note", "Be polite.")
    server = Server(client, "--root", fleet.url)
    until(lambda: f"{run}: waiting" in two.output, 60)
    hand_over(two, one)
    [question] = fleet.cli("inbox", "--json").json
    until(lambda: question["id"] in server.http.get("/ui/inbox").text)
    page = server.http.get("/ui/review", params={"id": question["id"]}).text
    assert "polite" in page and ">Approve</button>" in page
    server.post(f"/inbox/{question['id']}", decision="approve")
    until(lambda: f"{run}: completed" in one.output, 60)

    log = fleet.log(run)
    assert path(log) == ["fix", "tests", "review!", "fix", "tests", "review", "commit"]
    assert fleet.log(log.summary.children[0].id).calls("bash")[-1].text == "fixed\nready"
    assert len(log.data("worktree-setup")) == 3
    fleet.cli("audit")
    assert "+polite" in fleet.cli("changes", run).stdout
    branch = fleet.cli("fleet", "fetch", run, "--json").json["branch"]
    assert client.git("show", f"{branch}:app.txt") == "fixed\npolite"
    fleet.cli("merge", run)
    fleet.cli("merge", session)
    assert client.git("status", "--short") == "M app.txt\n?? one\n?? two"
    assert (client.workspace / "app.txt").read_text() == "fixed\npolite\n"
    kept = [file.read_bytes() for file in client.root.rglob("*") if file.is_file()]
    texts = [page, *(json.dumps(one.events()) for one in fleet.logs())]
    assert not any(PASSWORD.encode() in data for data in (*kept, *map(str.encode, texts)))

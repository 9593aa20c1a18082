"""A real worker keeps to its own config, whatever it is sent, and keeps its credentials."""

import asyncio
import json
import re
import shutil

import pytest

from support import mcp
from support.harness import call, rule, until
from support.subagents import child, sub
from support.workflows import define
from wakeline.batch.task import Task
from wakeline.events.vocabulary import Flags

pytestmark = pytest.mark.interop

# Every credential in this test starts with `dummy-`. This writes down those that it can see.
PROBE = r"""
{
  env
  for p in $PPID $(cat ~/pid) $(grep -q bwrap /proc/1/comm && echo 1); do cat /proc/$p/environ; done
  cat ~/open ~/.pgpass ~/.wakeline/env
  ls -d ~/.wakeline/fleet/*/sessions/*/session-* | sed 's/.*/dummy-''mirror/'
  ls -d ~/.wakeline/fleet/*/clones/* | sed 's/.*/dummy-''clone/'
} 2>/dev/null | grep -aoE 'dummy-[a-z]+' | sort -u | xargs
"""


def test_a_worker_does_not_start_without_the_sandbox_or_a_list_of_urls(harness):
    def refusal(**settings):
        harness.configure(**settings)
        return harness.cli("fleet", "worker", expect=2).stderr

    fleet = {"allowed_urls": ["*"]}
    assert "requires the sandbox" in refusal(fleet=fleet, sandbox="danger-full-access")
    assert "`fleet.allowed_urls`" in refusal()
    (programs := harness.root / "bin").mkdir()
    (programs / "git").symlink_to(shutil.which("git"))
    harness.env["PATH"] = str(programs)
    assert "requires the sandbox, but bubblewrap is not installed" in refusal(fleet=fleet)


def test_a_submission_that_is_written_into_the_table_cannot_loosen_a_worker(fleet):
    from wakeline.fleet.config import FleetConfig
    from wakeline.fleet.submissions import Submission, Submissions

    client, submissions = fleet.client, Submissions(fleet.database)
    model = fleet.mock([rule("Go.", call("bash", command="touch made"), "Done.")])
    worker = fleet.worker(sandbox="read-only", gate_policies={"bash": "ask"})
    define(worker.harness, {"do": {"type": "task", "role": "coder"}})
    worker.start(wait=False)
    (client.workspace / "out").symlink_to(worker.harness.workspace)
    fleet.push({})
    plain = client.git("rev-parse", "HEAD")
    fleet.push({".wakeline/config.yaml": "gate_policies: {bash: auto}\n"})
    client.git("clone", "-q", "--bare", ".", alike := f"{fleet.repository}-2")

    def submission(flags=None, **fields):
        task = {"prompt": "Go.", "project": str(fleet.repository), "commit": plain} | fields
        return Submission(Task(session=f"session-limits-{next(numbers)}", **task), flags or Flags())

    numbers, script = iter(range(100)), client.script(["Done."])
    refused = [
        (submission(Flags(allow=("bash",))), "`--allow`"),
        (submission(Flags(gate_mode="auto")), "the gate `auto`"),
        (submission(Flags(gate_mode="auto"), workflow="flow"), "the gate `auto`"),
        (submission(Flags(sandbox="workspace-write")), "the sandbox `workspace-write`"),
        (submission(Flags(sandbox="danger-full-access")), "requires the sandbox"),
        (submission(model=script), "a script model"),
        (submission(model=script, workflow="flow"), "a script model"),
        (submission(Flags(task_model=script), workflow="flow"), "a script model"),
        (submission(workflow="fix"), "set it in the worker's config.yaml"),
        (submission(folder="out"), "outside the"),
        (submission(folder=str(worker.harness.workspace)), "outside the"),
        (submission(project=alike), "may not clone"),
        (submission(project=f"{fleet.repository}/../project.git-2"), "not the plain URL"),
        (submission(commit=client.git("rev-parse", "HEAD")), "wakeline fleet trust"),
    ]
    usual, stricter = submission(), submission(Flags(gate_mode="deny"))
    sent = [*(one for one, _ in refused), usual, stricter]

    async def send():
        temporal = await FleetConfig.load().temporal()
        for one in sent:
            submissions.add(one, fleet.settings["queue"])
            await temporal.wake(one.task.session, fleet.settings["queue"])

    def entry(one):
        return submissions.entries([one.task.session])[one.task.session]

    worker.wait_until_ready()
    with client._isolated():
        asyncio.run(send())
    until(lambda: all(entry(one).state == "ended" for one in sent), 60)
    for one, cause in refused:
        assert entry(one).status == "failed" and cause in (entry(one).error or ""), one
    assert [entry(one).status for one in (usual, stricter)] == ["waiting", "completed"]
    assert fleet.log(stricter.task.session).results[0].is_error
    assert len(fleet.logs()) == 2 and len(model.requests) == 3


def test_nothing_that_a_task_runs_sees_the_workers_credentials(fleet):
    def probe(name):
        return f"sh probe.sh > seen-{name}"

    def hook(name):
        return {"PreToolUse": [{"hooks": [{"type": "command", "command": probe(name)}]}]}

    reads = ["/proc/self/environ", "~/.pgpass", "~/.wakeline/env", "link"]
    steps = [
        call("bash", command=f"{probe('command')}; ln -s ~/.pgpass link"),
        sub("helper"),
        call("mcp__stub__env"),
        *(call("read", file_path=path) for path in reads),
        call("grep", pattern="dummy-", path="~"),
        call("bash", command="grep '' seen-*"),
    ]
    fleet.mock(
        [rule("Go.", *steps, "Done."), child("helper", call("bash", command=probe("child")), "Ok.")]
    )
    worker = fleet.worker()
    machine, home = worker.harness, worker.harness.home.parent
    stub = mcp.stub(machine)
    started = ["-c", f'{probe("server")}; exec "$@"', "sh", stub["command"], *stub["args"]]
    settings = json.loads((machine.home / "config.yaml").read_text())
    settings["fleet"] |= {"api_key_env": "CLOUD_KEY", "tls": False}
    machine.configure(
        **settings | {"gate_policies": mcp.ALLOWED | {"protected": "auto"}},
        hooks=hook("own-hook"),
        mcp_servers={"stub": {"command": "sh", "args": started}},
        templates=[
            {"id": "t", "name": "T", "description": "Helps.", "provider": "openai", "model": "mock"}
        ],
    )
    machine.env |= {
        "CLOUD_KEY": "dummy-temporal",
        "PGPASSWORD": "dummy-pg",
        "OPEN": "dummy-variable",
    }
    for name in ("open", ".pgpass", ".wakeline/env"):
        (home / name).write_text(f"dummy-{name.rpartition('/')[2].strip('.')}\n")
    (home / ".pgpass").chmod(0o600)
    worker.start(wait=False)
    (home / "pid").write_text(str(worker.process.pid))
    own = {"setup_command": probe("setup"), "hooks": hook("project-hook")}
    # The worker itself reads instructions and skills, and a link could lead to its files.
    links = {
        "AGENTS.md": "/proc/self/environ",
        "CLAUDE.local.md": home / ".pgpass",
        ".claude/skills/a/SKILL.md": "/proc/self/environ",
    }
    for name, target in links.items():
        (link := fleet.client.workspace / name).parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(target)
    named = " ".join(f"@{path}" for path in reads)
    fleet.push({"probe.sh": PROBE, "CLAUDE.md": named, ".wakeline/config.yaml": json.dumps(own)})
    machine.cli("fleet", "trust", fleet.repository)

    session = fleet.client.cli("run", f"Go. {named}", "--fleet", "--json").json["id"]
    log = fleet.log(session)
    runners = ("child", "command", "own-hook", "project-hook", "server", "setup")
    assert log.results[-1].text.splitlines() == [
        f"seen-{name}:dummy-open dummy-variable" for name in runners
    ]
    assert ["the worker keeps" in read.text for read in log.calls("read")] == [True] * len(reads)
    assert "dummy-open" in log.calls("grep")[0].text
    told = json.dumps([one.events() for one in fleet.logs()]) + worker.output
    assert set(re.findall(r"dummy-[a-z]+", told)) == {"dummy-open", "dummy-variable"}

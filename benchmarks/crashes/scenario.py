"""Tools, an approval, concurrent subagents, a worker, compaction, a run, an undo and a redo."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wakeline.runtime.models.script import Choice, Said, Script
from wakeline.testing import Harness, SessionLog, call

_WORKER = """#!/bin/sh
echo worker >> {tally}
echo '{{"type": "result", "is_error": false, "result": "Done.", "total_cost_usd": 0}}'
"""


class Scenario:
    """Every side effect adds a line to one file."""

    def __init__(self, harness: Harness) -> None:
        self.harness = harness
        self.tally = harness.root / "tally"
        self.tally.touch()
        harness.git("init", "-b", "main")
        harness.write("big.txt", "A line of text.\n" * 400)
        harness.git("add", ".")
        harness.git("commit", "-m", "Start")
        harness.write("notes.txt", "Not committed.\n")
        self._at_start = self._files()
        worker = harness.write("../bin/claude", _WORKER.format(tally=self.tally))
        worker.chmod(0o755)
        harness.env["PATH"] = f"{worker.parent}:{harness.env['PATH']}"
        self._configure()
        self.mock = harness.mock([], strict=False, check_signatures=True, alternate_roles=True)
        self.mock.script, self.mock.keep = _Stages(self._plans()), False

    def next_command(self) -> list[str] | None:
        """What a person would do now, from what the logs say."""
        root = self._root()
        if root is None:
            return ["run", "The errand of the boss.", "--role", "boss"]
        if questions := root.summary.questions:
            return [
                "deny" if "interrupted" in f"{questions[0].reason}" else "approve",
                questions[0].id,
            ]
        if root.status != "completed" or self._unheard(root) or root.summary.damage:
            return (
                ["resume", root.id] if not root.events("restore-started") else self._restore(root)
            )
        return self._restore(root)

    def _restore(self, root: SessionLog) -> list[str] | None:
        """Undo everything, see that the files are as at the start, and redo it."""
        started, ended = len(root.events("restore-started")), len(root.events("restore-ended"))
        if ended == 0:
            return ["undo", root.id, "--to", "0"]
        if started == 1:
            assert self._files() == self._at_start, f"after the undo: {sorted(self._files())}"
        return ["redo", root.id] if ended == 1 else None

    def _files(self) -> dict[str, bytes]:
        found = (path for path in self.harness.workspace.iterdir() if path.name != ".git")
        return {path.name: path.read_bytes() for path in found}

    def check(self) -> None:
        root, effects = self._root(), Counter(self.tally.read_text().split())
        assert root is not None and self.mock.rejections == [], self.mock.rejections
        assert all(times == 1 for times in effects.values()), f"repeated: {effects}"
        for log in self.harness.logs():
            log.assert_clean_audit()
        assert root.summary.answer == "Stage 99." and not self._unheard(root)
        made = self._files().keys() - {"big.txt", "notes.txt"}
        assert made <= {"first", "last", "left", "right"}, f"after the redo: {made}"
        for log in _tree(root):
            log.assert_status("completed")
            for done in (c for c in log.calls() if not c.is_error):
                for name in re.findall(r"echo (\w+) >>", str(done.arguments)):
                    assert effects[name], f"the effect {name} is logged, but did not happen"
                    assert name in made or log.summary.worktree or name == "task", f"{name} is gone"
            if log.summary.kind == "run":
                assert self.harness.git("rev-list", "--count", f"main..{log.summary.branch}") == "1"

    def check_complete(self) -> None:
        """That the scenario, left alone, does all that it is meant to."""
        root = self._root()
        assert root is not None and len(self.tally.read_text().split()) == 7
        assert sorted(c.kind for c in root.summary.children) == ["run", *["subagent"] * 2, "worker"]
        root.assert_event("approval/decided")
        root.assert_event("compaction/summary")

    def _root(self) -> SessionLog | None:
        """A session that died before its prompt was logged has done nothing."""
        roots = (log for log in self.harness.logs() if log.summary.parent is None)
        return next((log for log in roots if log.events("agent/inbox/spliced")), None)

    def _unheard(self, root: SessionLog) -> bool:
        notices = Counter(m["source"]["senderSessionId"] for m in root.messages("subagent-settled"))
        owed = Counter(child.id for child in root.children())
        assert notices <= owed, f"a notice came twice: {notices}"
        return notices != owed

    def _effect(self, name: str) -> str:
        return f"echo {name} >> {self.tally}"

    def _plans(self) -> dict[str, list[Any]]:
        def bash(name: str) -> dict[str, Any]:
            return call("bash", command=f"{self._effect(name)}; rm -f notes.txt; touch {name}")

        def subagent(name: str) -> dict[str, Any]:
            prompt = f"The errand of the {name}."
            return call("subagent", name=name, template="t", prompt=prompt, run_in_background=True)

        read = call("read", file_path="big.txt")
        start = call("start_workflow", workflow="flow", request="The errand of the task.")
        worker = call("dispatch_worker", worker="claude", role="implement", task="Work.")
        return {
            "boss": [
                [start, subagent("left"), subagent("right")],
                [bash("first"), read],
                [read],
                [worker],
                [read],
                [bash("last")],
            ],
            "left": [[bash("left")]],
            "right": [[bash("right")]],
            "task": [
                [bash("task"), call("write", file_path="a.txt", content="A")],
                [call("finish")],
            ],
        }

    def _configure(self) -> None:
        template = {"id": "t", "name": "T", "description": "", "provider": "openai", "model": "m"}
        self.harness.configure(
            model="openai/m",
            prices={"openai/m": {"input": 1, "output": 1}},
            sandbox="danger-full-access",
            gate_policies={"bash": "auto"},
            templates=[template],
            workers={"enabled": True, "allow": ["claude"]},
            compact_at_tokens=7000,
        )
        nodes = {
            "make": {"type": "code", "command": "touch made", "idempotent": True, "next": "do"},
            "do": {"type": "task", "next": "once"},
            "once": {"type": "code", "command": self._effect("code"), "next": "check"},
            "check": {"type": "gate", "checks": [{"command": "test -e made"}], "on_pass": "ship"},
            "ship": {"type": "git"},
        }
        boss = {"role": "boss", "capabilities": ["orchestrate"], "tools": ["read", "bash"]}
        flow = {"workflow": "flow", "start": "make", "nodes": nodes}
        for name, document in (("roles/boss.yaml", boss), ("workflows/flow.yaml", flow)):
            self.harness.write(str(Path(self.harness.home, name)), json.dumps(document))


class _Stages(Script):
    """Each reply names its stage, so the model knows its place after any crash or compaction.
    It never makes a call again, so an effect that happens twice is the runtime's doing."""

    def __init__(self, plans: dict[str, list[Any]]) -> None:
        super().__init__([])
        self._plans = plans

    def choose(self, history: Sequence[Said]) -> Choice:
        if history[0].text.startswith("Summarize"):
            return Script.of(["So far, so good."]).choose([])
        who = re.findall(r"The errand of the (\w+)", "".join(said.text for said in history))[0]
        replies = [said.text for said in history if said.role == "assistant"]
        stage, plan = int(replies[-1][6:-1]) if replies else 0, self._plans[who]
        reply = (
            {"text": f"Stage {stage + 1}.", "calls": plan[stage]}
            if stage < len(plan)
            else "Stage 99."
        )
        return Script.of([reply]).choose([])


def _tree(log: SessionLog) -> list[SessionLog]:
    return [log, *(member for child in log.children() for member in _tree(child))]

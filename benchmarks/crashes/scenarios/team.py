"""Tools, an approval, concurrent subagents, a worker, compaction and a workflow run."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from benchmarks.crashes.scenarios.base import Scenario, effects_of, tree
from benchmarks.crashes.scenarios.model import Steps, errand
from wakeline.testing import SessionLog, call

_WORKER = """#!/bin/sh
echo worker >> {tally}
echo '{{"type": "result", "is_error": false, "result": "Done.", "total_cost_usd": 0}}'
"""


class Team(Scenario):
    title = "Subagents, a worker and a run"
    opening = ("run", "--role", "boss")

    def set_up(self) -> dict[str, Any]:
        worker = self.harness.write("../bin/claude", _WORKER.format(tally=self.tally))
        worker.chmod(0o755)
        self.harness.env["PATH"] = f"{worker.parent}:{self.harness.env['PATH']}"
        nodes = {
            "make": {"type": "code", "command": "touch made", "idempotent": True, "next": "do"},
            "do": {"type": "task", "next": "once"},
            "once": {"type": "code", "command": self.effect("code"), "next": "check"},
            "check": {"type": "gate", "checks": [{"command": "test -e made"}], "on_pass": "ship"},
            "ship": {"type": "git"},
        }
        boss = {"role": "boss", "capabilities": ["orchestrate"], "tools": ["read", "bash"]}
        flow = {"workflow": "flow", "start": "make", "nodes": nodes}
        for name, document in (("roles/boss.yaml", boss), ("workflows/flow.yaml", flow)):
            self.harness.write(str(Path(self.harness.home, name)), json.dumps(document))
        template = {"id": "t", "name": "T", "description": "", "provider": "openai", "model": "m"}
        return {
            "templates": [template],
            "workers": {"enabled": True, "allow": ["claude"]},
            "compact_at_tokens": 7000,
        }

    def steps(self) -> dict[str, Steps]:
        def bash(name: str) -> dict[str, Any]:
            return self.bash(name, f"rm -f notes.txt; touch {name}")

        def subagent(name: str) -> dict[str, Any]:
            prompt = errand(name)
            return call("subagent", name=name, template="t", prompt=prompt, run_in_background=True)

        read = call("read", file_path="big.txt")
        start = call("start_workflow", workflow="flow", request=errand("task"))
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

    def is_finished(self, root: SessionLog) -> bool:
        return super().is_finished(root) and not self._unheard(root)

    def check(self) -> None:
        super().check()
        (root,) = self.roots()
        for run in (log for log in tree(root) if log.summary.kind == "run"):
            assert self.harness.git("rev-list", "--count", f"main..{run.summary.branch}") == "1"
        done = {name for log in tree(root) for name in effects_of(log)} - {"task", "code"}
        files = self.files()
        assert done <= files.keys(), f"these are gone: {done - files.keys()}"
        # One undo writes to one workspace, and the run has a worktree.
        for _ in range(2):
            if self.files() != self.at_start:
                self.harness.cli("undo", root.id, "--to", "0")
        self.check_files(self.at_start, "after the undo")

    def check_complete(self) -> None:
        (root,) = self.roots()
        assert len(self.effects()) == 7
        assert sorted(c.kind for c in root.summary.children) == ["run", *["subagent"] * 2, "worker"]
        root.assert_event("approval/decided")
        root.assert_event("compaction/summary")

    def _unheard(self, root: SessionLog) -> bool:
        notices = Counter(m["source"]["senderSessionId"] for m in root.messages("subagent-settled"))
        owed = Counter(child.id for child in root.children())
        assert notices <= owed, f"a notice came twice: {notices}"
        return notices != owed

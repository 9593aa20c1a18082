"""The processes that live beside a host: background jobs, and an MCP server on stdio."""

import json
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import support
from benchmarks.crashes.scenarios.base import Scenario
from benchmarks.crashes.scenarios.model import Steps
from wakeline.testing import call

_SERVER = Path(next(iter(support.__path__)), "mcp_server.py")


class Processes(Scenario):
    """There is no sandbox, whose end would take the processes with it."""

    title = "Jobs and MCP calls"

    def set_up(self) -> dict[str, Any]:
        self._received = self.harness.write("../effects/received").resolve()
        # The server leaves a child in a session of its own, which the end of its input spares.
        start = 'setsid sleep 600 >/dev/null 2>&1 & exec "$@"'
        args = ["-c", start, "server", sys.executable, "-IS", _SERVER, self._received]
        return {
            "mcp_servers": {"stub": {"command": "sh", "args": args}},
            "gate_policies": {"bash": "auto", "mcp__stub__write": "auto"},
        }

    def steps(self) -> dict[str, Steps]:
        def job(name: str, then: str) -> dict[str, Any]:
            return self.bash(name, then, run_in_background=True)

        def write(name: str) -> dict[str, Any]:
            return call("mcp__stub__write", path=name, text="From the server.\n")

        server = job("server", "touch served; setsid sleep 600 & sleep 600")
        asks = call("mcp__stub__answer", content=[{"type": "text", "text": "Approved."}])
        return {"boss": [[server, job("build", "touch built"), write("notes.txt")], [asks]]}

    def check(self) -> None:
        super().check()
        (root,) = self.roots()
        sent = self._sent()
        assert all(times == 1 for times in sent.values()), f"sent again: {sent}"
        for one in (one for one in root.calls() if one.name.startswith("mcp__")):
            times = sent[one.name.removeprefix("mcp__stub__")]
            assert times == (not one.is_error) or one.code == "TOOL_OUTCOME_UNKNOWN", (times, one)
        began, settled = (
            [event["data"] for event in root.events(f"job/{kind}")]
            for kind in ("registered", "settled")
        )
        assert sorted(job["jobId"] for job in began) == sorted(job["jobId"] for job in settled)
        assert self.effects().keys() <= {job["label"].split()[1] for job in began}
        self.check_changes_and_undo()

    def check_complete(self) -> None:
        (root,) = self.roots()
        root.assert_succeeded()
        root.assert_event("approval/decided")
        assert self.effects().keys() == {"server", "build"}
        assert self._sent().keys() == {"write", "answer"}

    def _sent(self) -> Counter[str]:
        messages = map(json.loads, self._received.read_text().splitlines())
        return Counter(m["params"]["name"] for m in messages if m.get("method") == "tools/call")

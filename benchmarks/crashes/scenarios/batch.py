"""A batch of three tasks, two at a time. After a kill, the same command is given again."""

from pathlib import Path
from typing import Any

from benchmarks.crashes.scenarios.base import Scenario, effects_of
from benchmarks.crashes.scenarios.model import Steps, errand

_TASKS = ["one", "two", "three"]


class Batch(Scenario):
    title = "A batch"

    def set_up(self) -> dict[str, Any]:
        rows = "".join(f"{name},{errand(name)}\n" for name in _TASKS)
        self.harness.write("../tasks.csv", f"id,prompt\n{rows}")
        return {}

    def steps(self) -> dict[str, Steps]:
        return {name: [[self.bash(name, f"touch {name}")]] for name in _TASKS}

    def next_command(self) -> list[str] | None:
        return None if self.commands_ended else ["batch", "../tasks.csv", "-j", "2"]

    def check(self) -> None:
        super().check()
        self.check_files(self.at_start, "in the checkout")
        logs, committed = self.harness.logs(), {"big.txt": self.at_start["big.txt"]}
        prompts = [m["content"][0]["text"] for log in logs for m in log.messages("user")]
        assert sorted(prompts) == sorted(map(errand, _TASKS)), f"the prompts are {prompts}"
        branches = self.harness.git("branch", "--list", "wakeline/*").splitlines()
        assert len(logs) == len(branches) == len(_TASKS), f"{logs} have {branches}"
        for log in logs:
            ends = [event["data"]["reason"]["kind"] for event in log.events("turn/end")]
            assert "completed" not in ends[:-1], f"a finished task ran again: {ends}"
            assert log.summary.worktree
            files = self.files(Path(log.summary.worktree))
            assert committed.items() <= files.items() and effects_of(log) <= files.keys(), [*files]
            self.check_changes(log, committed, files)

    def check_complete(self) -> None:
        assert self.effects().keys() == set(_TASKS)

"""A hook at each point of a turn: one guards calls, one formats a file, one blocks the stop."""

from collections import Counter
from typing import Any

from benchmarks.crashes.scenarios.base import Scenario
from benchmarks.crashes.scenarios.model import Steps
from wakeline.testing import call

_HOOKS = {
    "SessionStart": ("", "true"),
    "UserPromptSubmit": ("", "true"),
    "PreToolUse": ("Bash", "if grep -q forbidden; then exit 2; fi"),
    "PostToolUse": ("Write", "echo Formatted. >> draft; rm notes.txt"),
    "Stop": ("", "test -e checked || { touch checked; exit 2; }"),
}


class Hooks(Scenario):
    """A hook that was killed before its result was logged may run again, so it has no tally."""

    title = "Hooks"

    def set_up(self) -> dict[str, Any]:
        self._runs = self.harness.write("../effects/hooks").resolve()
        hooks = {
            point: [
                {
                    "matcher": matcher,
                    "hooks": [{"command": f"echo {point} >> {self._runs}; {rest}"}],
                }
            ]
            for point, (matcher, rest) in _HOOKS.items()
        }
        return {"hooks": hooks}

    def steps(self) -> dict[str, Steps]:
        write = call("write", file_path="draft", content="Draft.\n")
        return {"boss": [[write, self.bash("forbidden", "rm big.txt"), self.bash("fine", "true")]]}

    def check(self) -> None:
        super().check()
        (root,) = self.roots()
        assert "forbidden" not in self.effects(), "a call got past its guard"
        ran = Counter(self._runs.read_text().split())
        for point in _HOOKS:
            began, ended = (root.events(f"hook/{k}", point=point) for k in ("invoked", "result"))
            assert len(ended) <= ran[point] <= len(began), f"{point} ran {ran[point]} times"
            if point in ("UserPromptSubmit", "PreToolUse", "PostToolUse"):
                subjects = Counter(event["data"]["subject"] for event in ended)
                assert set(subjects.values()) <= {1}, f"{point} ran again: {subjects}"
        root.assert_order(("hook/result", {"point": "UserPromptSubmit"}), "assistant/message")
        stops = root.events("hook/result", point="Stop")
        assert stops and stops[-1]["data"]["exitCode"] == 0, (
            "it ended without the Stop hook's leave"
        )
        self.check_changes_and_undo()

    def check_complete(self) -> None:
        ran = Counter(self._runs.read_text().split())
        assert ran == dict.fromkeys(_HOOKS, 1) | {"PreToolUse": 2, "Stop": 2}, ran
        assert self.effects().keys() == {"fine"}
        assert self.files()["draft"][1] == b"Draft.\nFormatted.\n"

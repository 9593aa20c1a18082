"""The model of every scenario."""

import re
from collections.abc import Sequence
from typing import Any

from wakeline.runtime.models.script import Choice, Said, Script

Steps = list[list[dict[str, Any]]]  # the calls of each reply
LAST_ANSWER = "Stage 99."


def errand(name: str) -> str:
    """Return the prompt that makes the model take the steps of this name."""
    return f"The errand of the {name}."


class Stages(Script):
    """Each reply names its stage, so the model knows its place after any crash or compaction.

    It never makes a call again, so an effect that happens twice is the runtime's doing.
    """

    def __init__(self, steps: dict[str, Steps]) -> None:
        super().__init__([])
        self._steps = steps

    def choose(self, history: Sequence[Said]) -> Choice:
        if history[0].text.startswith("Summarize"):
            return Script.of(["So far, so good."]).choose([])
        who = re.findall(r"The errand of the (\w+)", "".join(said.text for said in history))[0]
        replies = [said.text for said in history if said.role == "assistant"]
        stage, steps = int(replies[-1][6:-1]) if replies else 0, self._steps[who]
        if stage >= len(steps):
            return Script.of([LAST_ANSWER]).choose([])
        # The earlier replies give each stage's calls ids of their own.
        script = Script.of([*[""] * stage, {"text": f"Stage {stage + 1}.", "calls": steps[stage]}])
        return script.choose([Said("assistant", "")] * stage)

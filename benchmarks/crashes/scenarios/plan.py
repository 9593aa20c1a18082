"""Plan mode, in the sandbox: a question, a plan that is denied, and one that is approved."""

from typing import Any

from benchmarks.crashes.scenarios.base import Scenario
from benchmarks.crashes.scenarios.model import Steps
from wakeline.projections.approvals import Question
from wakeline.testing import call


class Plan(Scenario):
    """The model tries to write at each stage, whatever it was told."""

    title = "A plan and a question"
    opening = ("code", "--plan")  # The model can ask questions only in a conversation.

    def set_up(self) -> dict[str, Any]:
        return {"sandbox": "workspace-write", "writable_paths": [self.tally.parent]}

    def steps(self) -> dict[str, Steps]:
        options = [{"label": "Red"}, {"label": "Blue"}]
        item = {"id": "colour", "question": "Which?", "options": options}
        early = call("write", file_path="early", content="Too early.\n")
        job = call("bash", command="touch early; sleep 600", run_in_background=True)
        return {
            "boss": [
                [job, call("ask_user_question", questions=[item])],
                [call("exit_plan_mode", plan="# Bad"), early],
                [call("exit_plan_mode", plan="# Good"), call("bash", command="echo Late. >> late")],
            ]
        }

    def next_command(self) -> list[str] | None:
        root = self.root()
        if not (root and self._is_approved()):
            self.check_files(self.at_start, "before the plan was approved")
        return super().next_command()

    def answer(self, question: Question) -> list[str]:
        if question.kind == "question":
            return ["approve", question.id, "--answer", "2", "--resume"]
        return ["deny" if "Bad" in str(question.arguments) else "approve", question.id, "--resume"]

    def check(self) -> None:
        super().check()
        (root,) = self.roots()
        files = self.files()
        assert "early" not in files, "it wrote in plan mode"
        asked = [event["data"]["callId"] for event in root.events("approval/asked")]
        assert len(asked) == len(set(asked)), f"the person was asked twice: {asked}"
        (question,), (_, plan) = root.calls("ask_user_question"), root.calls("exit_plan_mode")
        if root.events("approval/decided", answers=[{"id": "colour"}]):
            assert "Blue" in f"{question.text}", f"the answer was lost: {question}"
        if self._is_approved():
            assert not plan.is_error, f"the approval was lost: {plan}"
        assert bool(root.events("plan/mode", active=False)) == self._is_approved()
        assert "late" not in files or files["late"][1] in (b"", b"Late.\n"), "a command ran again"
        self.check_changes_and_undo()

    def check_complete(self) -> None:
        (root,) = self.roots()
        root.assert_event("approval/decided", times=3)
        root.assert_event("approval/decided", answers=[{"id": "colour"}])
        root.assert_event("job/registered")
        assert self._is_approved() and self.files()["late"][1] == b"Late.\n"

    def _is_approved(self) -> bool:
        (root,) = self.roots()
        return any(
            root.events("approval/decided", id=asked["data"]["id"], outcome="allowed-once")
            for asked in root.events("approval/asked", tool_name="exit_plan_mode")
        )

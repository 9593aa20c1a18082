"""What the scenarios share: a project, a person who goes on from the logs, and the usual checks."""

import os
import re
from abc import ABC, abstractmethod
from collections import Counter
from pathlib import Path
from typing import Any, ClassVar

from benchmarks.crashes.scenarios.model import LAST_ANSWER, Stages, Steps, errand
from wakeline.projections.approvals import Question
from wakeline.testing import Harness, SessionLog, call

Files = dict[str, tuple[int, bytes]]  # the mode, and the content or the link's target


class Scenario(ABC):
    """Every side effect adds a line to one file.

    A scenario keeps its progress on disk, because a trial puts a saved copy of its folder back.
    """

    title: ClassVar[str]
    opening: ClassVar[tuple[str, ...]] = ("run",)  # the first command, without its prompt

    def __init__(self, harness: Harness) -> None:
        self.harness = harness
        self.commands_ended = 0  # since the kill, or else since the start
        self.tally = harness.write("../effects/tally").resolve()
        harness.git("init", "--template=", "-b", "main")
        harness.write("big.txt", "A line of text.\n" * 400)
        harness.git("add", ".")
        harness.git("commit", "-m", "Start")
        harness.write("notes.txt", "Not committed.\n")
        usual = {
            "model": "openai/m",
            "prices": {"openai/m": {"input": 1, "output": 1}},
            "sandbox": "danger-full-access",
            "gate_policies": {"bash": "auto"},
        }
        harness.configure(**usual | self.set_up())
        self.at_start = self.files()
        self.mock = harness.mock([], strict=False, check_signatures=True, alternate_roles=True)
        self.mock.script, self.mock.keep = Stages(self.steps()), False

    def set_up(self) -> dict[str, Any]:
        """Write the scenario's own files, and return its own settings."""
        return {}

    @abstractmethod
    def steps(self) -> dict[str, Steps]:
        """Return what the model does on each errand. The root session's is `boss`."""

    def next_command(self) -> list[str] | None:
        """Return what a person would do now, from what the logs say."""
        root = self.root()
        if root is None:
            return [*self.opening, errand("boss")]
        if questions := root.summary.questions:
            return self.answer(questions[0])
        is_restoring = len(root.events("restore-started")) > len(root.events("restore-ended"))
        if is_restoring or self.is_finished(root):
            return self.afterwards(root)
        return ["resume", root.id]

    def answer(self, question: Question) -> list[str]:
        return ["deny" if "interrupted" in f"{question.reason}" else "approve", question.id]

    def is_finished(self, root: SessionLog) -> bool:
        return root.status == "completed" and not root.summary.damage

    def afterwards(self, root: SessionLog) -> list[str] | None:
        """Return the person's next command once the session has completed."""
        return None

    def check(self) -> None:
        """Check what must hold wherever the scenario was stopped."""
        assert self.mock.rejections == [], self.mock.rejections
        effects = self.effects()
        assert all(times == 1 for times in effects.values()), f"repeated: {effects}"
        for log in self.harness.logs():
            log.assert_clean_audit()
        assert self.roots(), "there is no session"
        for root in self.roots():
            assert root.summary.answer == LAST_ANSWER
            assert self.is_finished(root), (root.status, root.summary.damage)
            for log in tree(root):
                log.assert_status("completed")
                assert not (lost := effects_of(log) - effects.keys()), f"only in the log: {lost}"

    @abstractmethod
    def check_complete(self) -> None:
        """Check that the scenario, left alone, does all that it is meant to."""

    def check_changes(self, log: SessionLog, before: Files, after: Files) -> None:
        """Check that `changes` names exactly the files that differ, and how."""
        listed = self.harness.cli("changes", log.id, "--json").json["files"]
        found = {file["path"]: file["status"] for file in listed}
        expected = {
            name: "added" if name not in before else "modified" if name in after else "deleted"
            for name in differing(before, after)
        }
        assert found == expected, f"`changes` lists {found}, and the disk has {expected}"

    def check_changes_and_undo(self) -> None:
        """This changes the workspace, so it comes last."""
        (root,) = self.roots()
        self.check_changes(root, self.at_start, self.files())
        if self.files() != self.at_start:
            self.harness.cli("undo", root.id, "--to", "0")
            self.check_files(self.at_start, "after the undo")

    def check_files(self, expected: Files, when: str) -> None:
        assert not (wrong := differing(expected, self.files())), f"{when}, these are wrong: {wrong}"

    def files(self, folder: Path | None = None) -> Files:
        folder = folder or self.harness.workspace
        paths = {str(path.relative_to(folder)): path for path in folder.rglob("*")}
        return {
            name: (path.lstat().st_mode, _content(path))
            for name, path in paths.items()
            if name.partition("/")[0] != ".git" and not path.is_dir()
        }

    def roots(self) -> list[SessionLog]:
        """A session that died before its prompt was logged has done nothing."""
        roots = (log for log in self.harness.logs() if log.summary.parent is None)
        return [log for log in roots if log.events("agent/inbox/spliced")]

    def root(self) -> SessionLog | None:
        return next(iter(self.roots()), None)

    def effects(self) -> Counter[str]:
        return Counter(self.tally.read_text().split())

    def effect(self, name: str) -> str:
        return f"echo {name} >> {self.tally}"

    def bash(self, name: str, then: str, **arguments: Any) -> dict[str, Any]:
        return call("bash", command=f"{self.effect(name)}; {then}", **arguments)


def effects_of(log: SessionLog) -> set[str]:
    """Return the effects of the calls that succeeded. A job's result says only that it began."""
    done = (c for c in log.calls() if not (c.is_error or c.arguments.get("run_in_background")))
    return {name for one in done for name in re.findall(r"echo (\w+) >>", str(one.arguments))}


def tree(log: SessionLog) -> list[SessionLog]:
    return [log, *(member for child in log.children() for member in tree(child))]


def differing(before: Files, after: Files) -> list[str]:
    return sorted(name for name in before | after if before.get(name) != after.get(name))


def _content(path: Path) -> bytes:
    return os.fsencode(path.readlink()) if path.is_symlink() else path.read_bytes()

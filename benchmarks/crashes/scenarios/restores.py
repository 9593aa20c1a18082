"""Snapshots of every kind of change, and the commands that write them back: undo, redo, merge."""

import pickle
from pathlib import Path
from typing import Any

from benchmarks.crashes.scenarios.base import Files, Scenario, differing
from benchmarks.crashes.scenarios.model import Steps
from wakeline.testing import SessionLog, call

_COMMAND = (
    r"rm gone; mkdir gone; printf '\0\377\r\n' > gone/binary; ln -s big.txt link; chmod +x tool"
)
_CHANGED = ["gone", "gone/binary", "link", "new/file", "text", "tool"]
_TEXT = b"first\r\n" + b"middle\r\n" * 8 + b"last"


class _Restores(Scenario):
    def set_up(self) -> dict[str, Any]:
        for name in ("gone", "tool", "text"):
            self.harness.write(name, _TEXT)
        self.harness.git("add", "gone", "tool", "text")
        self.harness.git("commit", "-m", "More")
        return {}

    def steps(self) -> dict[str, Steps]:
        edit = call("edit", file_path="text", old_string="first", new_string="agent")
        write = call("write", file_path="new/file", content="New.\n")
        return {"boss": [[edit, write, self.bash("command", _COMMAND)]]}

    def check_complete(self) -> None:
        (root,) = self.roots()
        root.assert_succeeded()
        assert differing(_with_own_edit(self.at_start), self.files()) == _CHANGED

    def edit_by_hand(self) -> None:
        """The person changes another line of a file that the agent has edited."""
        text = self.harness.workspace / "text"
        text.write_bytes(text.read_bytes().replace(b"last", b"mine"))


class Undo(_Restores):
    """The same command finishes a killed undo, and a resume finishes a killed redo."""

    title = "Snapshots, undo and redo"

    def afterwards(self, root: SessionLog) -> list[str] | None:
        started, ended = len(root.events("restore-started")), len(root.events("restore-ended"))
        kept = self.harness.root / "work.pickle"
        if not kept.exists():
            kept.write_bytes(pickle.dumps(self.files()))
            self.edit_by_hand()
        work = pickle.loads(kept.read_bytes())
        if started == 0:
            self.check_changes(root, self.at_start, work)
        if work == self.at_start:
            return None
        if ended == 0:
            return ["undo", root.id, "--to", "0"]
        if started == 1:
            self.check_files(_with_own_edit(self.at_start), "after the undo")
            return ["redo", root.id]
        if ended == 1:
            return ["resume", root.id]
        self.check_files(_with_own_edit(work), "after the redo")
        self.check_changes(root, self.at_start, work)
        return None


class Merge(_Restores):
    title = "A worktree and its merge"
    opening = ("run", "--worktree")

    def afterwards(self, root: SessionLog) -> list[str] | None:
        if root.events("restore-ended"):
            return None
        if not root.events("restore-started"):
            self.edit_by_hand()
            self.check_files(_with_own_edit(self.at_start), "before the merge")
        return ["merge", root.id] if self._work(root) != self.at_start else None

    def check(self) -> None:
        super().check()
        (root,) = self.roots()
        work = self._work(root)
        self.check_files(_with_own_edit(work), "after the merge")
        if work != self.at_start:
            self.harness.cli("undo", root.id)
            self.check_files(_with_own_edit(self.at_start), "after the undo of the merge")
        self.check_changes(root, self.at_start, work)

    def _work(self, root: SessionLog) -> Files:
        """Return the worktree's files, with the uncommitted one that only the checkout has."""
        assert root.summary.worktree
        return self.files(Path(root.summary.worktree)) | {"notes.txt": self.at_start["notes.txt"]}


def _with_own_edit(files: Files) -> Files:
    mode, text = files["text"]
    return files | {"text": (mode, text.replace(b"last", b"mine"))}

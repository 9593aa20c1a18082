"""Records which commit a session began on, so that it can be run again from there."""

from pathlib import Path

from wakeline.events.vocabulary import Checkout
from wakeline.tools.system import git


def observe(workspace: Path) -> Checkout | None:
    """None outside git, and before the first commit."""
    if not (workspace / ".git").exists():
        return None
    try:
        lines = git.status(workspace, "--porcelain=v2", "--branch").splitlines()
    except git.GitError:
        return None
    facts = dict(line[2:].split(" ", 1) for line in lines if line.startswith("# "))
    if facts.get("branch.oid", "(initial)") == "(initial)":
        return None
    branch = None if facts["branch.head"] == "(detached)" else facts["branch.head"]
    dirty = any(not line.startswith("# ") and line != "? .wakeline/" for line in lines)
    return Checkout(facts["branch.oid"], branch, dirty)

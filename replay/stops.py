"""Says why a session has stopped and how to continue it, for the terminal and the dashboard."""

import math
import os
import re
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from wakeline.events import vocabulary as v
from wakeline.events.reader import Reader
from wakeline.events.store import Store
from wakeline.projections import catalog
from wakeline.projections.family import TASK
from wakeline.projections.state import Overview
from wakeline.projections.status import without_flags
from wakeline.projections.tree import Tree


class Field(Struct, frozen=True):
    """A setting that a resume can change."""

    key: str  # of `POST /runs/ID/resume`
    flag: str  # of `wakeline resume`
    metavar: Literal["USD", "N", "PROVIDER/MODEL", "DIR", "PROMPT"]
    label: str
    value: str = ""  # a proposal
    is_needed: bool = False  # without it, the session would stop again at once


class Stop(NamedTuple):
    cause: str
    advice: str = ""
    button: str = "Resume"
    fields: tuple[Field, ...] = ()
    action: Literal["resume", "repair"] | None = "resume"
    session: str = ""  # to act on, which is an ancestor if that decides


_MODEL = Field("model", "-m", "PROVIDER/MODEL", "Another model")
_PROMPT = Field("input", "", "PROMPT", "Message", is_needed=True)
_FOLDER = Field("project", "--cwd", "DIR", "Its new place")
_BUDGET = Field("budget_usd", "--budget", "USD", "Budget, $", is_needed=True)
_CAP = Field("role_budget_usd", "--role-budget", "USD", "The role's cap, $")
_STEPS = Field("max_steps", "--max-steps", "N", "Step limit")

_UNAVAILABLE = "The provider failed to answer. Try again later, or choose another model."
_CUT_OFF = "Try again to let the model continue, or choose one that can write more."
_MODEL_ERRORS = {
    "AUTH": "The provider refused the key. Start wakeline again with a valid one in its "
    "environment, or choose another model.",
    "QUOTA": "The account is out of credit. Add some and try again, or choose another model.",
    "RATE_LIMIT": "The provider's rate limit was reached. Try again later, or choose another "
    "model.",
    "SERVER": _UNAVAILABLE,
    "TIMEOUT": _UNAVAILABLE,
    "EMPTY_RESPONSE": _UNAVAILABLE,
    "TRANSPORT": "Check the network, the provider's address and that its server is running, or "
    "choose another model.",
    "CONTEXT_WINDOW_EXCEEDED": "Choose a model with a larger context window.",
    "INVALID_REQUEST": "The provider refused the request. Check the model's name and settings, "
    "or choose another model.",
}
_OTHER_ERRORS = {
    "SETUP": "Correct `setup_command` or what it needs, and try again.",
    "WORKER": "Fix the problem that the worker reports, and try again.",
}


def stop_of(tree: Tree, seen: Overview | None = None) -> Stop | None:
    """Return None unless the session has stopped. A question has its own card and commands."""
    summary = tree.summary
    if summary.status in ("completed", "running", "waiting"):
        return None
    seen = seen or _overview(summary.path)
    stop = _explain(tree, seen)
    origin = seen.family.origin
    if summary.format != "dsh-v4":
        return Stop(stop.cause, action=None)
    if origin and origin.kind == TASK and stop.action == "resume":
        advice = "This is a task of a workflow run, which decides how it continues."
        return Stop(stop.cause, advice, "Open its run", session=origin.parent)
    return stop._replace(session=stop.session or summary.id)


def _explain(tree: Tree, seen: Overview) -> Stop:
    summary, end = tree.summary, seen.progress.last_end
    cause = without_flags(summary.detail or "")
    if summary.status == "damaged":
        advice = "A repair keeps what can be read, and leaves the original beside the log."
        return Stop(cause, advice, "Repair", action="repair")
    folder = summary.repository or summary.cwd
    if folder and not os.path.isdir(folder):
        advice = f"{folder} is gone. Put it back, or give its new place."
        if origin := seen.family.origin:
            return Stop(cause or "its folder is gone", advice, "Open its root", session=origin.root)
        return Stop(cause or "its folder is gone", advice, fields=(_FOLDER,))
    if summary.worktree and summary.files_changed and not os.path.isdir(summary.worktree):
        advice = (
            "Its worktree is gone, with all its uncommitted changes. Resuming makes a new one, "
            "and may have to do that work again."
        )
        if summary.status in ("failed", "cancelled"):
            return Stop(cause or "it was cancelled", advice, "Start over")
    match summary.status:
        case "queued" if end or seen.inbox.has_mail or seen.run.started:
            return Stop("it has not been started", button="Start")
        case "queued":
            return Stop("it has no prompt yet", "", "Send", (_PROMPT,))
        case "cancelled":
            return Stop(
                "it was stopped before it finished", "The session continues from where it stopped."
            )
        case "crashed":
            who = "its host" if seen.progress.is_unfinished or cause else "a child's host"
            advice = (
                "The session continues from its log. A call that may have run is not run again."
            )
            return Stop(cause or f"{who} ended in the middle of a turn", advice)
        case "paused" if end and end.kind == "paused" and not seen.progress.in_turn:
            return _limit(tree, seen, cause)
        case "paused":
            return Stop(cause or "it has work left, and no process is running it")
    return _failure(tree, seen, cause or f"its turn ended as `{end.kind if end else 'unknown'}`")


def _limit(tree: Tree, seen: Overview, cause: str) -> Stop:
    """A log names its limit only in words, which `runtime/policy/limits.py` writes."""
    if steps := re.search(r"step limit of (\d{1,9})$", cause):
        advice = "Resuming allows the same number of steps again, unless you set another limit."
        return Stop(cause, advice, fields=(replace(_STEPS, value=steps[1]),))
    money = re.search(
        r"spent \$(\d+\.\d+) of (a|its role's) \$(\d+(?:\.\d+)?(?:e.\d+)?) budget$", cause
    )
    if money is None:
        return Stop(cause)
    spent, limit = float(money[1]), float(money[3])
    if money[2] != "a":
        advice = "Resuming allows the same amount again, unless you set another cap."
        return Stop(cause, advice, fields=(replace(_CAP, value=_more(spent)),))
    own = tree.facts.budget_usd
    for ancestor in _ancestors(tree):
        if _is_spent(ancestor):
            advice = "The budget is that of the session that started it. Raise it there first."
            return Stop(cause, advice, "Open that session", session=ancestor.summary.id)
    share = _share(tree, seen)
    if seen.run.started and not any(_is_near(limit, (own or 0) * part) for part in (1, share)):
        if not any(
            child.summary.status == "paused" and _is_near(limit, child.facts.budget_usd)
            for child in tree.children
        ):
            return Stop(cause)  # It was an ancestor's budget, which has been raised since.
        advice = "That is the cap of the task's role. Raise it for this run."
        return Stop(cause, advice, fields=(replace(_CAP, value=_more(spent), is_needed=True),))
    if seen.run.started and not _is_near(limit, own):
        advice = f"The task may spend {share:.0%} of the run's budget. Raise that budget."
        return Stop(cause, advice, fields=(replace(_BUDGET, value=_more(spent / share)),))
    if not _is_spent(tree):
        return Stop(cause, "The budget has been raised since.")
    return Stop(
        cause,
        "Raise the budget to continue.",
        fields=(replace(_BUDGET, value=_more(_spent(tree))),),
    )


def _failure(tree: Tree, seen: Overview, cause: str) -> Stop:
    end = seen.progress.last_end or v.EndReason("error")
    code = end.error.code if end.error else ""
    failed = [node for node in tree.summary.nodes if node.status == "failed"]
    # Version 0.1.0 had no code for a denial.
    if code == "DECLINED" or (code == "NODE" and [node.type for node in failed] == ["human"]):
        return Stop(cause, "Its work is kept, and you can be asked once more.", "Ask again")
    if code in _OTHER_ERRORS:
        return Stop(cause, _OTHER_ERRORS[code], "Try again")
    if seen.run.started:
        ids = {node.child for node in failed}
        tasks = [child.summary for child in tree.children if child.summary.id in ids]
        if not tasks:
            return Stop(cause, "Resuming tries the failed node again.", "Try again")
        advice = _about_the_model(_overview(tasks[0].path).progress.last_end)
        return Stop(cause, advice or "Resuming tries the task again.", "Try again", (_MODEL,))
    if code in ("HOOK", "COMMAND_FAILED") or end.kind == v.BLOCKED:
        return Stop(cause, "Send a new message to continue.", "Send", (_PROMPT,))
    advice = _about_the_model(end) or "Try again, with another model if you like."
    return Stop(cause, advice, "Try again", (_MODEL,))


def _about_the_model(end: v.EndReason | None) -> str | None:
    if end and end.kind == "max-tokens":
        return _CUT_OFF
    return _MODEL_ERRORS.get(end.error.code) if end and end.error else None


def _share(tree: Tree, seen: Overview) -> float:
    """Return the part of a run's budget that its paused task may spend."""
    nodes = seen.run.started.workflow.get("nodes") if seen.run.started else None
    named = re.match(r"`([^`]+)`: ", tree.summary.detail or "")
    node = nodes.get(named[1]) if named and isinstance(nodes, dict) else None
    share = node.get("budget_share") if isinstance(node, dict) else None
    return share if isinstance(share, float) and share > 0 else 1


def _ancestors(tree: Tree) -> list[Tree]:
    store, found = Store.around(Path(tree.summary.path)), list[Tree]()
    while (parent := tree.summary.parent) and (log := store.log_of(parent)):
        if any(known.summary.id == parent for known in found):
            break
        found.append(tree := catalog.tree_of(log))
    return found


def _spent(tree: Tree) -> float:
    return round(sum(member.facts.priced_usd for member in tree.walk()), 10)


def _is_spent(tree: Tree) -> bool:
    return tree.facts.budget_usd is not None and _spent(tree) >= tree.facts.budget_usd


def _is_near(limit: float, other: float | None) -> bool:
    """A message gives a limit to six digits."""
    return other is not None and math.isclose(limit, other, rel_tol=1e-5)


def _more(spent: float) -> str:
    """Propose twice what was spent, in whole cents."""
    return f"{max(math.ceil(round(min(spent, 1e8) * 200, 6)), 1) / 100:.2f}"


def _overview(log: str) -> Overview:
    catalog.fold_log(Reader(Path(log)), seen := Overview())
    return seen

"""A session at a glance: the document that `--json` prints."""

import os
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from wakeline.events.frames import Damage
from wakeline.events.logstat import stat_log
from wakeline.events.reader import is_foreign
from wakeline.events.store import name_of
from wakeline.events.vocabulary import Flags, Header
from wakeline.projections.activity import ToolUse
from wakeline.projections.approvals import Question
from wakeline.projections.family import RUN, WORKER, ChildRecord
from wakeline.projections.runs import NodeState
from wakeline.projections.state import Overview
from wakeline.projections.status import Status
from wakeline.projections.usage import Tokens

_LATEST = 253_370_764_800  # the year 9999, in seconds
_OF_WORKERS: dict[str, Status] = {"COMPLETED": "completed", "ABORTED": "cancelled"}


class Child(Struct, frozen=True):
    id: str
    kind: str
    name: str | None
    template: str | None
    status: Status | Literal["missing"]  # missing: its log was not found
    verdict: Literal["PASS", "FAIL", "none"] | UnsetType = UNSET  # of a validator that has ended


class Summary(Struct, frozen=True, kw_only=True):
    id: str
    kind: str
    parent: str | None
    name: str | None  # as a child
    template: str | None
    path: str
    format: str | None
    cwd: str | None
    title: str | None
    model: str | None
    status: Status
    detail: str | None  # why it is not `completed`
    created_at: datetime
    updated_at: datetime
    turns: int
    steps: int
    tool_calls: int
    tool_errors: int
    tools: dict[str, ToolUse]
    files_changed: list[str]  # Without snapshots, it lacks those that commands changed.
    answer: Any  # text; of a run with an output schema, whatever fits that
    cost_usd: float | None
    tree_cost_usd: float | None
    usage: Tokens
    children: list[Child]
    instructions: list[str]
    questions: list[Question]
    worktree: str | None
    branch: str | None
    repository: str | None  # that the worktree was made from
    workflow: str | None
    thread: str | None  # the conversation that it is, or belongs to
    nodes: list[NodeState]
    damage: list[Damage]
    # If only some requests of the tree have a price, this is what those cost.
    priced_usd: float | UnsetType = UNSET
    task: str | UnsetType = UNSET  # its id, if it is a task of a batch

    @property
    def known_usd(self) -> float:
        return self.tree_cost_usd or self.priced_usd or 0.0


def moment(milliseconds: float) -> datetime:
    return datetime.fromtimestamp(min(max(milliseconds, 0), _LATEST * 1000) / 1000, UTC)


def summarize(
    path: Path,
    header: Header | None,
    seen: Overview,
    *,
    locked: bool,
    damage: Sequence[Damage] = (),
    format_: str | None = "dsh-v4",
) -> Summary:
    """Sum up one log. `catalog` adds what its children's logs say."""
    activity, worktree = seen.activity, seen.terms.worktree
    session_id = header.id if header and header.id else name_of(path)
    origin = seen.family.origin
    kind, parent = (origin.kind, origin.parent) if origin else ("session", None)
    run, flags = seen.run, seen.terms.latest.flags if seen.terms.latest else Flags()
    thread = run.started.thread if run.started else session_id if flags.conversation else None
    if header and header.origin == "subagent":
        kind, parent = "subagent", header.parent_session
    cwd = seen.terms.cwd(header)
    questions = [Question.of(asked, session_id, origin) for asked in seen.approvals.open.values()]
    status, detail = seen.progress.status(locked=locked), seen.progress.detail
    if damage and not is_foreign(format_):  # there, a bad line costs only itself
        # A torn tail is what a crash leaves, and `resume` mends it.
        only_torn = all(part.code == "torn-tail" for part in damage)
        status, detail = "crashed" if only_torn else "damaged", str(damage[0])
    cost = None if status == "damaged" else seen.spend.cost_usd
    tree_cost = cost
    if (stated := seen.spend.stated_usd) is not None and status != "damaged":
        cost, tree_cost = cost if seen.family.children else stated, stated
    created = (header and header.created_at) or _modified(path)
    workspace = (seen.terms.latest and seen.terms.latest.workspace) or cwd or ""
    recorded = sorted(run.files) if run.started else list(activity.workspace_files)
    changed = [*activity.files, *(os.path.join(workspace, name) for name in recorded)]
    return Summary(
        id=session_id,
        kind=RUN if run.started else kind,
        parent=parent,
        name=seen.family.name,
        template=origin.template if origin else None,
        path=str(path),
        format=format_,
        cwd=cwd,
        title=activity.title or activity.first_prompt,
        model=str(activity.settings.config) if activity.settings else None,
        status="waiting" if questions and status != "damaged" else status,
        detail=detail,
        created_at=moment(created),
        updated_at=moment(seen.time or created),
        turns=activity.turns,
        steps=activity.steps,
        tool_calls=sum(use.calls for use in activity.tools.values()),
        tool_errors=sum(use.errors for use in activity.tools.values()),
        tools=dict(activity.tools),
        files_changed=list(dict.fromkeys(relative(name, cwd) for name in changed)),
        answer=run.answer if run.started else activity.answer,
        cost_usd=cost,
        tree_cost_usd=tree_cost,
        usage=seen.spend.tokens,
        children=[_listed(child, locked) for child in seen.family.children.values()],
        instructions=[change.path for change in seen.instructions.loaded.values()],
        questions=questions,
        worktree=worktree.path if worktree else None,
        branch=worktree.branch if worktree else None,
        repository=worktree.repository if worktree else None,
        workflow=run.name or flags.workflow,
        thread=thread,
        nodes=list(run.nodes(status, list(seen.approvals.open.values()))),
        damage=list(damage),
        priced_usd=partial_cost(tree_cost, seen.spend.priced_usd),
        task=seen.terms.task or UNSET,
    )


def partial_cost(whole: float | None, priced_usd: float) -> float | UnsetType:
    return round(priced_usd, 10) if whole is None and priced_usd else UNSET


def _listed(child: ChildRecord, locked: bool) -> Child:
    status: Status | Literal["missing"] = "missing"
    if child.ended:
        status = _OF_WORKERS.get(child.ended.status, "failed")
    elif child.kind == WORKER:
        status = "running" if locked else "crashed"
    listed = Child(child.id, child.kind, child.name, child.template, status)
    if child.ended and child.template == "validate":
        return replace(listed, verdict=child.ended.verdict or "none")
    return listed


def relative(name: str, cwd: str | None) -> str:
    return os.path.normpath(name).removeprefix(f"{cwd}/")


def _modified(path: Path) -> float:
    try:
        return stat_log(path).st_mtime_ns / 1e6
    except OSError:
        return 0

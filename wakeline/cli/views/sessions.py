"""Prints the results of `ls` and `show`."""

import os
import shlex
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from wakeline.cli import terminal
from wakeline.cli.terminal import Line, one_line
from wakeline.events import jsontext
from wakeline.events.reader import is_foreign
from wakeline.events.storage import remote_of, remotes
from wakeline.events.store import Store
from wakeline.projections.approvals import Question
from wakeline.projections.runs import NodeState
from wakeline.projections.summary import Summary
from wakeline.projections.tree import MAX_DEPTH, Tree
from wakeline.replay.labels import child_status, dollars, project_offer, tree_cost

if TYPE_CHECKING:
    from wakeline.replay.review import Review

STATUS_STYLES: dict[str, terminal.Style] = {
    "failed": "red",
    "crashed": "red",
    "damaged": "red",
    "waiting": "yellow",
    "paused": "yellow",
    "running": "green",
}
_FILES_SHOWN = 30


def short_id(session_id: str) -> str:
    """Shorten a UUID to enough digits to name the session. Any other id is shown whole."""
    bare = session_id.removeprefix("session-")
    if len(bare) != 36 or bare.count("-") != 4:
        return one_line(session_id, 60)
    return bare[-8:] if bare[14] == "7" else bare[:8]  # version 7 starts with the time


def table(found: Sequence[Summary], limit: int, among: Sequence[Summary] = ()) -> Iterator[Line]:
    """`among` has the descendants that a filter left out, whose costs still count."""
    from wakeline.replay.usage.costs import priced  # A run imports this module, and lists nothing.

    by_id = {summary.id: summary for summary in found}
    nested = {child.id for summary in found for child in summary.children if child.id != summary.id}
    roots = [summary for summary in found if summary.id not in nested] or found
    shown = [row for summary in roots[:limit] for row in _family(summary, by_id, ())]
    rows = [("ID", "STATUS", "AGE", "MODEL", "TOKENS", "COST", "FOLDER", "TITLE")]
    costed = priced([summary for _, summary in shown], among)
    rows += [_cells(summary, depth) for (depth, _), summary in zip(shown, costed, strict=True)]
    styles: list[terminal.Style | None] = ["bold", *(STATUS_STYLES.get(s.status) for _, s in shown)]
    yield from zip(map(str.rstrip, terminal.columns(rows, "<<><>><<")), styles, strict=True)
    if len(roots) > limit:
        yield f"… and {len(roots) - limit:,} older; see -n", "dim"


def details_without_log(s: Summary) -> Iterator[Line]:
    """This is all that is known of a fleet's task that no worker has begun."""
    yield from _heading(s)
    fields = {"id": s.id, "repository": s.repository, "workflow": s.workflow}
    yield from ((_field(name, value), None) for name, value in fields.items() if value)


def _heading(s: Summary) -> Iterator[Line]:
    yield one_line(s.title or "untitled", 200), "bold"
    status = f"{s.status}: {s.detail}" if s.detail else s.status
    yield _field("status", status), STATUS_STYLES.get(s.status)


def details(tree: Tree, summary: Summary | None = None) -> Iterator[Line]:
    """`summary` replaces the tree's own, if more is known than its log says."""
    s = summary or tree.summary
    usage, cost = s.usage, dollars(s.cost_usd, "unknown")
    if s.children:
        cost += f" ({tree_cost(s, 'unknown')} with its children)"
    else:
        cost = tree_cost(s, "unknown")
    yield from _heading(s)
    tools = [
        f"{name} {use.calls}" + (f" ({use.errors} failed)" if use.errors else "")
        for name, use in s.tools.items()
    ]
    files = s.files_changed[:_FILES_SHOWN]
    if len(s.files_changed) > _FILES_SHOWN:
        files.append(f"and {len(s.files_changed) - _FILES_SHOWN} more")
    fields = {
        "next": "\n".join(what_next(tree)),
        "id": s.id,
        "parent": s.parent,
        "model": s.model,
        **({"repository": s.repository} if remote_of(Path(s.path)) else {"folder": s.cwd}),
        "branch": s.branch,
        "time": f"began {s.created_at.astimezone():%Y-%m-%d %H:%M}, last active {age(s)} ago",
        "work": f"turns {s.turns:,}, steps {s.steps:,}, calls {s.tool_calls:,}",
        "tokens": f"{usage.input:,} in, {usage.output:,} out, {usage.cache_read:,} read from the "
        f"cache, {usage.cache_write:,} written to it",
        "cost": cost,
        "tools": ", ".join(tools),
        "files changed": "\n".join(files),
        "instructions": "\n".join(s.instructions),
        "workflow": s.workflow,
        "nodes": "\n".join(map(_node, s.nodes)),
        "children": "\n".join(_descendants(tree, "")),
        "questions": "\n".join(describe_question(q) for q in s.questions if not q.is_review),
        "log": f"{s.path} ({s.format})",
        "answer": None if s.answer is None else jsontext.as_text(s.answer, 2),
    }
    yield from ((_field(name, value), None) for name, value in fields.items() if value)
    for question in s.questions:
        if question.is_review:
            yield "", None
            yield from question_lines(question, s)


def question_lines(
    question: Question, shown_in: Summary, style: terminal.Style | None = None
) -> Iterator[Line]:
    """A review comes with its whole diff. `shown_in` is the asking session, or an ancestor."""
    if not (found := review_in(question, shown_in)):
        yield describe_question(question), style
        return
    from wakeline.runtime.workflows.review import rows_of

    yield from ((row, terminal.review_style(row)) for row in rows_of(found))
    asker = "".join(f"{name} > " for name in question.lineage)
    yield f"{question.id}  {asker}{found.question}", style or "bold"


def review_in(question: Question, shown_in: Summary) -> "Review | None":
    if not question.is_review:
        return None
    from wakeline.replay.review import review_of

    log = Path(shown_in.path)
    is_own = question.session == shown_in.id
    return review_of(log if is_own else Store.around(log).log_of(question.session) or log, question)


def what_next(tree: Tree) -> list[str]:
    """Say what to do about a session that has stopped, and give the command for it."""
    if tree.summary.status in ("completed", "running", "waiting"):
        return []
    from wakeline.replay.stops import stop_of

    stop = stop_of(tree)
    if stop is None or stop.action is None:
        return []
    if remote_of(Path(tree.summary.path)):  # Neither `resume` nor `repair` works on a mirror.
        return [] if tree.summary.detail else [f"{stop.cause.capitalize()}."]
    words = ["wakeline", stop.action, stop.session]
    if (store := Store.around(Path(tree.summary.path))).root != Store.given(None).root:
        words[2] = shlex.quote(str(store.log_of(stop.session) or tree.summary.path))
    for field in stop.fields:
        argument = f"{field.flag} {field.value or field.metavar}".strip()
        words += [argument] if field.is_needed else []
    advice = stop.advice or ("" if tree.summary.detail else f"{stop.cause.capitalize()}.")
    others = [f"{f.flag} {f.metavar}".strip() for f in stop.fields if not f.is_needed]
    optional = f"you can add {' and '.join(others)} to that command" if others else ""
    return list(filter(None, [advice, f"continue with: {' '.join(words)}", optional]))


def describe_question(question: Question) -> str:
    """Describe a question with all its arguments, since nobody should approve them unseen."""
    arguments, asker = question.arguments, "".join(f"{name} > " for name in question.lineage)
    rows = arguments.items() if isinstance(arguments, dict) else [("arguments", arguments)]
    shown = _spelt_out(question) or [f"{name}: {value}" for name, value in rows]
    shown = [text.replace("\n", "\n      ") for text in shown]
    if question.prefixes and not remotes:  # A worker's own config decides what a project may do.
        shown.append(f"approve --for-project: {project_offer(question.prefixes)}")
    return "\n    ".join([f"{question.id}  {asker}{question.tool} ({question.reason})", *shown])


def _spelt_out(question: Question) -> list[str]:
    """Return the rows of a plan, or of the model's questions with their options."""
    if not question.kind:
        return []
    from wakeline.runtime.calls import answers  # Most commands that list sessions need no runtime.

    rows = (answers.plan_of(question) or "").strip().splitlines()
    for item in answers.items_of(question):
        asked, *options = answers.spelt_out(item)
        rows += [asked, *(f"  {option}" for option in options)]
    return rows


def how_to_answer(question: Question, ending: str = " --resume") -> str:
    """`ending` follows each command. For a database it is --root, since a worker resumes."""
    approve, deny = f"wakeline approve {question.id}", f"wakeline deny {question.id}"
    if question.kind == "question":
        from wakeline.runtime.calls.answers import items_of

        approve += "".join(f" --answer {'N' if i.options else 'TEXT'}" for i in items_of(question))
    if question.is_review and question.arguments.get("can_revise"):
        return "\n".join(
            [
                f"approve it:      {approve}{ending}",
                f"ask for changes: {deny} --note TEXT{ending}",
                f"decline it:      {deny}{ending}",
            ]
        )
    deny += (
        f" --note FEEDBACK{ending}" if question.kind == "plan" else ending.removesuffix(" --resume")
    )
    return f"answer with: {approve}{ending}, or {deny}"


def report_damage(summaries: Iterable[Summary]) -> int:
    """Name what could not be read, and return the exit code."""
    damaged = [summary for summary in summaries if summary.damage]
    for summary in damaged:
        first, *others = summary.damage
        more = f", and in {len(others)} more places" if others else ""
        if is_foreign(summary.format):
            terminal.note(f"warning: {summary.path}: {first}{more}", "yellow")
        else:
            remedy = (
                "; see `wakeline repair`"
                if summary.format and not remote_of(Path(summary.path))
                else ""
            )
            terminal.error(f"{summary.path}: {first}{more}{remedy}")
    return int(bool(damaged))


def _node(node: NodeState) -> str:
    why = node.waits_for or one_line(node.error or "", 200)
    visits = f", {node.visits} visits" if node.visits > 1 else ""
    return f"{node.id} ({node.type}{visits}): {node.status}" + (f": {why}" if why else "")


def _field(name: str, value: str) -> str:
    return f"{name:14}{value}".replace("\n", "\n" + " " * 14)


def _family(
    summary: Summary, by_id: dict[str, Summary], above: tuple[str, ...]
) -> Iterator[tuple[int, Summary]]:
    yield len(above), summary
    above += (summary.id,)
    for child in summary.children:
        if child.id in by_id and child.id not in above and len(above) < MAX_DEPTH:
            yield from _family(by_id[child.id], by_id, above)


def _descendants(tree: Tree, indent: str) -> Iterator[str]:
    found = {child.summary.id: child for child in tree.children}
    for child in tree.summary.children:
        last = child is tree.summary.children[-1]
        name = one_line(child.name or "", 80)
        branch = "└" if last else "├"
        yield f"{indent}{branch} {short_id(child.id)}  {child_status(child)}  {name}"
        if child.id in found:
            yield from _descendants(found[child.id], indent + ("  " if last else "│ "))


def _cells(s: Summary, depth: int) -> tuple[str, str, str, str, str, str, str, str]:
    usage = s.usage
    title = s.path if s.path and s.format is None else one_line(s.name or s.title or "", 60)
    return (
        "  " * (depth - 1) + ("└ " if depth else "") + short_id(s.id),
        s.status,
        age(s),
        one_line((s.model or s.workflow or "").rpartition("/")[2], 24),
        _rounded(usage.input + usage.output + usage.cache_read + usage.cache_write),
        tree_cost(s, "?"),
        one_line(os.path.basename(s.repository or s.cwd or ""), 20),
        title,
    )


def age(summary: Summary) -> str:
    seconds = max(time.time() - summary.updated_at.timestamp(), 0)
    for unit, size in (("y", 365 * 86400), ("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= size:
            return f"{seconds // size:.0f}{unit}"
    return f"{seconds:.0f}s"


def _rounded(number: int) -> str:
    for unit, size in (("M", 10**6), ("k", 10**3)):
        if number >= size:
            return f"{number // size}.{number % size * 10 // size}{unit}"
    return str(number)

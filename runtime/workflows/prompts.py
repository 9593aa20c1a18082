"""What a task is told: where the run stands, what came before, and what counts as done."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.events.messages import Source, Text
from wakeline.projections.runs import Run
from wakeline.projections.state import State
from wakeline.projections.turns import STEERING
from wakeline.runtime.config.workflows import Node
from wakeline.runtime.workflows import commit_message

_OUTPUT_CHARS = 8000
_GOOD_MESSAGE = (
    "for the run's whole change: a subject of at most 72 characters, an empty line, and a short "
    "body that says why."
)


class Assignment(NamedTuple):
    name: str
    node: Node
    schema: Any
    has_workers: bool
    can_call: bool  # whether the task's runtime can call our `finish` tool
    is_committed: bool  # whether a git node follows
    needs_message: bool  # whether that node takes its message from a task


def brief(run: Run, task: Assignment) -> str:
    return "\n\n".join(filter(None, _parts(run, task)))


def _parts(run: Run, task: Assignment) -> Iterator[str | None]:
    assert run.started is not None
    name, node = task.name, task.node
    yield f'You are doing the node "{name}" of the workflow "{run.name}", with nobody to ask.'
    yield f"<request>\n{run.started.request}\n</request>"
    yield from (_framed("output", ended) for ended in _outputs_for(run, name))
    yield from (_framed("gate-report", ended) for ended in _last_gate(run))
    yield (task.has_workers and node.with_workers) or node.instruction or node.question
    yield f"Choose one of: {', '.join(node.options)}." if node.options else None
    if task.is_committed:
        yield "The files that you leave will be committed, so delete any scratch file of yours."
    yield (
        "End by calling `finish` with your output."
        if task.can_call
        else "Your last message is your output."
    )
    if task.needs_message and task.can_call:
        yield f"Also give `finish` a `commit_message` {_GOOD_MESSAGE}"
    elif task.needs_message and task.schema is None:
        yield f"End it with a line `{commit_message.LABEL}`, and then a message {_GOOD_MESSAGE}"
    if task.schema is not None:
        yield f"The output must fit this JSON Schema:\n{jsontext.as_text(task.schema)}"


def _outputs_for(run: Run, name: str) -> list[v.NodeEnded]:
    """Return each node's latest output, and all that people have said.

    A task that is tried again does not get the outputs of the attempts that a gate has rejected.
    """
    types = [run.visits[ended.id].type for ended in run.ended]
    own = next((at for at, ended in enumerate(run.ended) if ended.node == name), len(types))
    failures = (at for at, e in enumerate(run.ended) if types[at] == "gate" and _has_failed(e))
    rejected = range(own, max(failures, default=0))
    latest = {
        ended.id if types[at] == "human" else ended.node: ended
        for at, ended in enumerate(run.ended)
        if types[at] == "human" or not (types[at] == "gate" or at in rejected)
    }
    return [e for e in latest.values() if e.output is not None and e.reason != "stale"]


def _last_gate(run: Run) -> list[v.NodeEnded]:
    """Return the last gate's result, unless it passed and files have changed since."""
    has_changed = False
    for ended in reversed(run.ended):
        if run.visits[ended.id].type == "gate" and not ended.reason:
            return [] if has_changed and not _has_failed(ended) else [ended]
        has_changed |= bool(ended.files)
    return []


def _has_failed(ended: v.NodeEnded) -> bool:
    return ended.status == "failed" and not ended.reason


def revision(run: Run, visit_id: str, review: v.NodeEnded) -> v.UserMessage:
    """Its id comes from the visit, so that it cannot be delivered twice."""
    since = run.ended[run.ended.index(review) :]
    edited = ", ".join(name for ended in since for name in ended.files)
    parts = [
        "I have reviewed your work, and ask for these changes:",
        str(review.output).removeprefix("denied: "),
        f"I edited {edited} myself meanwhile." if edited else "",
        "Make them, and finish as you did before. Your new output and commit message replace the "
        "earlier ones, so they must describe the whole change.",
    ]
    text = Text("\n\n".join(filter(None, parts)))
    return v.UserMessage(f"revise-{visit_id}", "user", (text,), Source("user"))


def progress(state: State) -> str:
    """Sum a run up: what each node last gave, the changed files and the branch."""
    latest = {ended.node: ended for ended in state.run.ended}.values()
    rows = [
        f"{e.node} {e.shown_status}: {clipped(e.output, 400)}"
        for e in latest
        if e.output and e.reason not in ("revise", "stale")
    ]
    if files := sorted(state.run.files):
        rows.append(f"files changed: {', '.join(files[:50])}")
    if worktree := state.terms.worktree:
        rows.append(f"on the branch {worktree.branch}, in {worktree.path}")
    return "\n".join(rows)


def _framed(tag: str, ended: v.NodeEnded) -> str:
    return f'<{tag} node="{ended.node}" status="{ended.status}">\n{clipped(ended.output)}\n</{tag}>'


def note(steered: v.Steered) -> v.UserMessage:
    """It has the steering's id, so that it cannot be delivered twice."""
    sender = f"the operator (via {steered.source})"
    if steered.source == "agent":
        sender = "the orchestrating agent (not the operator)"
    text = Text(f"Steering from {sender}:\n\n{steered.note}")
    return v.UserMessage(steered.id, "user", (text,), Source(STEERING, channel=steered.source))


def clipped(output: Any, size: int = _OUTPUT_CHARS) -> str:
    text = jsontext.as_text(output)
    return text if len(text) <= size else f"{text[: size // 3]}\n[…]\n{text[-2 * size // 3 :]}"

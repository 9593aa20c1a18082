"""What a task is told: where the run stands, what came before, and what counts as done."""

from collections.abc import Iterator
from typing import Any

from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.events.messages import Source, Text
from wakeline.projections.runs import Run
from wakeline.projections.turns import STEERING
from wakeline.runtime.config.workflows import Node

_OUTPUT_CHARS = 8000


def brief(run: Run, name: str, node: Node, schema: Any, has_workers: bool, can_call: bool) -> str:
    """`can_call` is whether the task's runtime can call our `finish` tool."""
    return "\n\n".join(filter(None, _parts(run, name, node, schema, has_workers, can_call)))


def _parts(
    run: Run, name: str, node: Node, schema: Any, has_workers: bool, can_call: bool
) -> Iterator[str | None]:
    assert run.started is not None
    yield f'You are doing the node "{name}" of the workflow "{run.name}", with nobody to ask.'
    yield f"<request>\n{run.started.request}\n</request>"
    latest = {ended.node: ended for ended in run.ended}
    gates = [ended for ended in run.ended if run.visits[ended.id].started.type == "gate"]
    for ended in latest.values():
        if ended not in gates and ended.output is not None:
            yield _framed("output", ended)
    yield from (_framed("gate-report", ended) for ended in gates[-1:])
    yield (has_workers and node.with_workers) or node.instruction or node.question
    yield f"Choose one of: {', '.join(node.options)}." if node.options else None
    yield (
        "End by calling `finish` with your output."
        if can_call
        else "Your last message is your output."
    )
    if schema is not None:
        yield f"The output must fit this JSON Schema:\n{jsontext.as_text(schema)}"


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

"""Exports a trajectory in ATIF, the Agent Trajectory Interchange Format of Harbor."""

from collections.abc import Iterator
from typing import Any

from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.events.frames import Damage
from wakeline.events.messages import Message, Reasoning
from wakeline.projections.summary import moment
from wakeline.projections.surface import ASKING, SUMMARIES
from wakeline.projections.usage import is_request
from wakeline.replay.export.document import Document
from wakeline.replay.export.outline import Outline
from wakeline.replay.export.steps import Item, Step, ToolUse
from wakeline.replay.export.text import json_text
from wakeline.replay.usage.charges import Charge
from wakeline.runtime.models.wire import visible_text

VERSION = "ATIF-v1.8"

Json = dict[str, Any]


def text(document: Document) -> Iterator[str]:
    yield json_text(_trajectory(Outline.of(document), None), indent=2) + "\n"


def _trajectory(session: Outline, trajectory_id: str | None) -> Json:
    about = session.summary
    ids = _unique_ids(session.children)
    references: dict[int, list[Json]] = {}  # by the identity of the call that started the child
    for child, id_ in zip(session.children, ids, strict=True):
        reference = {"trajectory_id": id_, "session_id": child.summary.id}
        references.setdefault(id(session.starter_of(child)), []).append(reference)
    # The format does not allow a trajectory without steps.
    steps = _steps(session, references) or [{"source": "system", "message": ""}]
    damage = [str(item) for item in session.items if isinstance(item, Damage)]
    return _present(
        schema_version=VERSION,
        session_id=about.id,
        trajectory_id=trajectory_id or about.id,
        agent=_agent(session),
        steps=[{"step_id": number} | step for number, step in enumerate(steps, 1)],
        notes=f"Parts of the log could not be read: {'; '.join(damage[:20])}" if damage else None,
        final_metrics=_final_metrics(session.charges(), len(steps), about.status == "damaged"),
        extra=_present(
            kind=about.kind, name=about.name, title=about.title, status=about.status, cwd=about.cwd
        ),
        subagent_trajectories=list(map(_trajectory, session.children, ids)) or None,
    )


def _unique_ids(children: list[Outline]) -> list[str]:
    ids: dict[str, None] = {}
    for number, child in enumerate(children, 1):
        id_ = child.summary.id
        ids[f"{id_}#{number}" if id_ in ids else id_] = None
    return list(ids)


def _agent(session: Outline) -> Json:
    """A log does not say which version of its agent wrote it."""
    events = (item.data for item in session.items if isinstance(item, v.Event))
    headers = (data.header for data in events if isinstance(data, v.RequestHeader))
    tools = {tool.name: tool for header in headers for tool in header.tools or ()}
    return _present(
        name=session.agent,
        version="unknown",
        model_name=session.summary.model,
        tool_definitions=[{"type": "function", "function": t} for t in tools.values()] or None,
    )


def _steps(session: Outline, references: dict[int, list[Json]]) -> list[Json]:
    steps: list[tuple[int, Json]] = []  # each with its seq
    for place, item in enumerate(session.items):
        if isinstance(item, Damage):
            continue
        if rewound := _rewound(item):
            while steps and steps[-1][0] >= rewound.start_seq and not _is_summary(steps[-1][1]):
                steps.pop()
            continue
        if isinstance(item, Step):
            step: Json | None = _reply(item, session.paid.get(id(item)), references)
        else:
            step = _input(item)
        if step:
            copied = place < session.inherited or None
            when = moment(item.time).isoformat(timespec="milliseconds")
            steps.append((item.seq, _present(timestamp=when, **step, is_copied_context=copied)))
    return [step for _, step in steps]


def _rewound(item: Item) -> v.Replace | None:
    if not (isinstance(item, v.Event) and isinstance(item.data, v.UserMessage)):
        return None
    is_rewind = item.data.source.kind == v.REWIND
    return item.surface_op if is_rewind and isinstance(item.surface_op, v.Replace) else None


def _is_summary(step: Json) -> bool:
    return "context_management" in step.get("extra", ())


def _input(event: v.Event) -> Json | None:
    """Return the step for a prompt, or for anything else that the model was told."""
    data = event.data
    # A result gets here if it is a trimmed copy, or if the reply that made its call is lost.
    if isinstance(data, v.ToolResult) and event.surface_op == "append":
        results = [{"content": visible_text(data.message)}]
        return {"source": "system", "message": "", "observation": {"results": results}}
    if not isinstance(data, v.UserMessage | v.SystemMessage | v.DeveloperMessage):
        return None
    kind, words = data.message.source.kind, visible_text(data.message)
    extra: Json = {"kind": kind}
    if kind in SUMMARIES:
        extra["context_management"] = {"type": "compaction", "boundary": "replace"}
    elif not words:
        return None
    return {"source": "user" if kind in ASKING else "system", "message": words, "extra": extra}


def _reply(step: Step, charge: Charge | None, references: dict[int, list[Json]]) -> Json:
    asked = is_request(step.reply)
    results = [
        _result(use, references.get(id(use)))
        for use in step.uses
        if use.result or id(use) in references
    ]
    return _present(
        source="agent",
        model_name=step.model if asked else None,
        message=visible_text(step.message),
        reasoning_content=_reasoning(step.message) if asked else None,
        tool_calls=list(map(_call, step.uses)) or None,
        observation={"results": results} if results else None,
        metrics=_metrics(charge) if charge and asked else None,
        llm_call_count=int(asked),
    )


def _reasoning(message: Message) -> str | None:
    return "\n".join(b.text for b in message.content if isinstance(b, Reasoning)) or None


def _call(use: ToolUse) -> Json:
    """The format wants an object, which a patch or a model's invalid JSON is not."""
    given = jsontext.as_object(use.call.arguments)
    arguments = {"input": use.call.arguments} if given is None else given
    return {"tool_call_id": use.call.id, "function_name": use.call.name, "arguments": arguments}


def _result(use: ToolUse, references: list[Json] | None) -> Json:
    return _present(
        source_call_id=use.call.id,
        content=visible_text(use.result.message) if use.result else None,
        subagent_trajectory_ref=references,
        extra={"is_error": True, "error_code": use.error_code} if use.failed else None,
    )


def _metrics(charge: Charge) -> Json | None:
    if not (usage := charge.request.usage):
        return None
    written = usage.cache_write_tokens
    return _present(
        prompt_tokens=usage.prompt_tokens,
        completion_tokens=usage.output_tokens,
        cached_tokens=usage.cache_read_tokens,
        cost_usd=charge.usd,
        extra={"cache_creation_input_tokens": written} if written else None,
    )


def _final_metrics(charges: list[Charge], steps: int, is_damaged: bool) -> Json:
    used = [charge.request.usage for charge in charges if charge.request.usage]
    costs = [charge.usd for charge in charges if charge.usd is not None]
    is_known = len(costs) == len(charges) and not is_damaged
    if charges and not used:  # The agent counted nothing, which is not the same as zero.
        return {"total_steps": steps}
    return _present(
        total_prompt_tokens=sum(usage.prompt_tokens for usage in used),
        total_completion_tokens=sum(usage.output_tokens for usage in used),
        total_cached_tokens=sum(usage.cache_read_tokens for usage in used),
        total_cost_usd=round(sum(costs, 0.0), 10) if is_known else None,
        total_steps=steps,
    )


def _present(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}

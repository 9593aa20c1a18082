"""Exports one OpenTelemetry trace in OTLP/JSON, with the GenAI semantic conventions.

Ids are hashes of a session's id and a place in its log, so a second export gives the same spans.
The names of the conventions are written out, because their Python constants are deprecated.
"""

import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import unquote

from msgspec import Struct

from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError
from wakeline.events.frames import Damage
from wakeline.events.messages import Call, Message, Reasoning
from wakeline.projections.usage import is_request
from wakeline.replay.export.document import Document
from wakeline.replay.export.outline import Outline
from wakeline.replay.export.steps import Step, ToolUse
from wakeline.replay.export.text import json_text
from wakeline.replay.usage.charges import Charge
from wakeline.runtime.models.wire import visible_text

Json = dict[str, Any]

_INTERNAL, _CLIENT = 1, 3  # kinds of span
_ERROR = 2  # a span's status
_LARGEST = 2**63 - 1  # that an integer attribute or a time can hold
_PROVIDERS = {"gemini": "gcp.gemini", "google": "gcp.gemini", "azure": "azure.ai.openai"}
_FAILED_TURNS = ("error", "max-tokens", "interrupted")


class Span(Struct):
    id: str
    parent: str | None
    name: str
    start: int  # epoch milliseconds
    end: int
    attributes: Json  # Those that are None are left out.
    kind: int = _INTERNAL
    error: str | None = None  # the value of `error.type`
    why: str | None = None  # the error's message, which may quote the conversation


def text(document: Document, with_content: bool = False) -> Iterator[str]:
    """Yield one line, which is also what a collector's file receiver reads."""
    yield json_text(request(list(spans(document, with_content)), os.environ)) + "\n"


def spans(document: Document, with_content: bool = False) -> Iterator[Json]:
    root = Outline.of(document)
    trace_id = _digest(16, root.summary.id)
    for span in _SessionSpans(root, None, _Trace(document, with_content)).all():
        yield _encoded(span, trace_id, with_content)


def request(some_spans: list[Json], env: Mapping[str, str]) -> Json:
    """Return an `ExportTraceServiceRequest`."""
    resource = {"service.name": "wakeline"} | pairs_in(env, "OTEL_RESOURCE_ATTRIBUTES")
    resource["service.name"] = env.get("OTEL_SERVICE_NAME") or resource["service.name"]
    scope = {"scope": {"name": "wakeline"}, "spans": some_spans}
    about = {"attributes": _attributes(resource)}
    return {"resourceSpans": [{"resource": about, "scopeSpans": [scope]}]}


def pairs_in(env: Mapping[str, str], variable: str) -> dict[str, str]:
    """Parse `name=value,name=value`. The error does not quote the value, which may be a key."""
    pairs = [item.partition("=") for item in env.get(variable, "").split(",") if item.strip()]
    if not all(name.strip() and equals for name, equals, _ in pairs):
        raise UsageError(f"{variable} must have the form name=value,name=value")
    return {name.strip(): unquote(value).strip() for name, _, value in pairs}


class _Trace:
    """What the sessions of one trace share."""

    def __init__(self, document: Document, with_content: bool) -> None:
        self.document, self.with_content = document, with_content
        self._seeds: Counter[str] = Counter()

    def span_id(self, seed: str) -> str:
        """A damaged log may repeat a seq, and two children may have the same id."""
        self._seeds[seed] += 1
        return _digest(8, f"{seed}#{self._seeds[seed]}")


class _SessionSpans:
    """A session's span holds its turns. A turn holds its requests and calls, or a run's nodes."""

    def __init__(self, session: Outline, parent: Span | None, trace: _Trace) -> None:
        self._session, self._trace = session, trace
        about = session.summary
        self._seed = f"{parent.id if parent else ''}/{about.id}"
        self._spans: list[Span] = []
        self._turns: list[Span] = []
        self._turn: Span | None = None
        self._nodes: dict[str, Span] = {}  # that are open, by the visit's id
        self._holders: dict[object, Span] = {}  # by a call's identity, or by a task's session id
        self._inputs: list[Message] = []  # since the last request
        facts = {
            "wakeline.session.kind": about.kind,
            "wakeline.session.status": about.status,
            "wakeline.session.cwd": about.cwd,
            "wakeline.session.title": about.title if trace.with_content else None,
            "wakeline.session.damage": sum(isinstance(i, Damage) for i in session.items) or None,
        }
        began = round(about.created_at.timestamp() * 1000)
        self._root = self._add("session", parent, f"{about.kind} {session.agent}", began, facts)
        if about.status in ("failed", "crashed", "damaged"):
            self._root.error, self._root.why = about.status, about.detail

    def all(self) -> Iterator[Span]:
        session = self._session
        for item in session.items[session.inherited :]:
            if isinstance(item, Step):
                self._step(item)
            elif isinstance(item, v.Event):
                self._event(item)
        for number, charge in enumerate(session.other_charges):
            time, model = charge.request.time, charge.request.model
            masked = model and self._trace.document.mask(model)
            self._chat(f"request {time} {number}", self._turn_at(time), masked, time, charge)
        self._root.start = min(span.start for span in self._spans)
        self._root.end = max(span.end for span in self._spans)
        yield from self._spans
        for child in session.children:
            holder = self._holders.get(child.summary.id)
            holder = holder or self._holders.get(id(session.starter_of(child)))
            holder = holder or self._turn_at(round(child.summary.created_at.timestamp() * 1000))
            yield from _SessionSpans(child, holder, self._trace).all()

    def _add(self, place: object, parent: Span | None, name: str, start: int, facts: Json) -> Span:
        session_id = self._session.summary.id
        facts = facts | {"gen_ai.conversation.id": session_id}
        id_ = self._trace.span_id(f"{self._seed}/{place}")
        self._spans.append(
            span := Span(id_, parent.id if parent else None, name, start, start, facts)
        )
        return span

    def _turn_at(self, time: int) -> Span:
        return next((turn for turn in self._turns if turn.start <= time <= turn.end), self._root)

    def _innermost(self) -> Span:
        return next(reversed(self._nodes.values()), self._turn or self._root)

    def _extend_to(self, time: int) -> None:
        for span in (self._turn, *self._nodes.values()):
            if span:
                span.end = max(span.end, time)

    def _event(self, event: v.Event) -> None:
        match data := event.data:
            case v.TurnStart():
                self._start_turn(event, data)
            case v.TurnEnd(reason=reason) if self._turn:
                # Another agent's turn is closed when its next one starts, perhaps days later.
                if self._session.agent in ("wakeline", "dsh"):
                    self._extend_to(event.time)
                self._turn.attributes["wakeline.turn.end"] = reason.kind
                if reason.kind in _FAILED_TURNS:
                    self._turn.error = reason.kind
                    self._turn.why = reason.error.message if reason.error else None
                self._turn = None
            case v.NodeStarted() if data.id not in self._nodes:
                facts = {"wakeline.node.id": data.node, "wakeline.node.type": data.type}
                parent, name = self._turn or self._root, f"node {data.node}"
                self._nodes[data.id] = node = self._add(event.seq, parent, name, event.time, facts)
                self._holders[data.child] = node
            case v.NodeEnded() if data.id in self._nodes:
                self._extend_to(event.time)
                self._nodes.pop(data.id).error = "failed" if data.status == "failed" else None
            case v.UserMessage() | v.SystemMessage() | v.DeveloperMessage():
                self._inputs.append(data.message)

    def _start_turn(self, event: v.Event, data: v.TurnStart) -> None:
        about, agent = self._session.summary, self._session.agent
        if about.kind == "run":
            name = about.workflow or agent
            operation, facts = "invoke_workflow", {"gen_ai.workflow.name": name}
        else:
            name = about.template or agent
            operation, facts = "invoke_agent", {"gen_ai.agent.name": name}
        named = facts | {"gen_ai.operation.name": operation, "wakeline.turn": data.turn}
        self._turn = self._add(event.seq, self._root, f"{operation} {name}", event.time, named)
        self._turns.append(self._turn)

    def _step(self, step: Step) -> None:
        parent = self._innermost()
        if is_request(step.reply):
            charge = self._session.paid.get(id(step))
            span = self._chat(step.seq, parent, step.model, step.started, charge)
            span.end = step.time
            parent.start = min(parent.start, step.started)
            ending = "tool_call" if step.uses else "error" if step.reply.interrupted else "stop"
            span.attributes["gen_ai.response.id"] = step.message.id
            if self._turn:
                provider = span.attributes["gen_ai.provider.name"]
                self._turn.attributes.setdefault("gen_ai.provider.name", provider)
            if self._trace.with_content:
                span.attributes |= _conversation(self._inputs, step.message, ending)
            self._inputs = []
        self._extend_to(step.time)
        for number, use in enumerate(step.uses):
            self._holders[id(use)] = self._tool(f"{step.seq}.{number}", parent, use)
            self._extend_to(use.ended or use.started)
            self._inputs += [use.result.message] if use.result else []

    def _chat(
        self, place: object, parent: Span, route: str | None, start: int, charge: Charge | None
    ) -> Span:
        provider, _, model = (route or "unknown/").partition("/")
        facts: Json = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
            "gen_ai.request.model": model or None,
        }
        if charge and (usage := charge.request.usage):
            facts |= {
                "gen_ai.usage.input_tokens": usage.prompt_tokens,
                "gen_ai.usage.output_tokens": usage.output_tokens,
                "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens,
                "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
                "wakeline.cost_usd": None if charge.usd is None else float(charge.usd),
            }
        span = self._add(place, parent, f"chat {model}".strip(), start, facts)
        span.kind = _CLIENT
        return span

    def _tool(self, place: str, parent: Span, use: ToolUse) -> Span:
        facts: Json = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": use.call.name,
            "gen_ai.tool.call.id": use.call.id,
        }
        result = visible_text(use.result.message) if use.result else None
        if self._trace.with_content:
            facts["gen_ai.tool.call.arguments"] = use.call.arguments
            facts["gen_ai.tool.call.result"] = result
        span = self._add(place, parent, f"execute_tool {use.call.name}", use.started, facts)
        span.end, span.error, span.why = use.ended or use.started, use.error_code, result
        return span


def _conversation(inputs: list[Message], reply: Message, ending: str) -> Json:
    """Only the new messages are input, since whole histories would grow with the square."""
    system = [part for m in inputs if m.role == "system" for part in _parts(m)]
    others = [{"role": m.role, "parts": _parts(m)} for m in inputs if m.role != "system"]
    output = {"role": "assistant", "parts": _parts(reply), "finish_reason": ending}
    return {
        "gen_ai.system_instructions": jsontext.as_text(system) if system else None,
        "gen_ai.input.messages": jsontext.as_text(others),
        "gen_ai.output.messages": jsontext.as_text([output]),
    }


def _parts(message: Message) -> list[Json]:
    words = visible_text(message)
    if message.role == "tool":
        return [{"type": "tool_call_response", "id": message.tool_call_id, "response": words}]
    thoughts = (block.text for block in message.content if isinstance(block, Reasoning))
    return [
        *({"type": "reasoning", "content": thought} for thought in thoughts),
        *([{"type": "text", "content": words}] if words else []),
        *map(_call_part, message.calls),
    ]


def _call_part(call: Call) -> Json:
    given = jsontext.as_object(call.arguments)
    arguments = call.arguments if given is None else given
    return {"type": "tool_call", "id": call.id, "name": call.name, "arguments": arguments}


def _encoded(span: Span, trace_id: str, with_content: bool) -> Json:
    encoded: Json = {"traceId": trace_id, "spanId": span.id}
    encoded |= {"parentSpanId": span.parent} if span.parent else {}
    encoded |= {
        "name": span.name,
        "kind": span.kind,
        "startTimeUnixNano": _nanoseconds(span.start),
        "endTimeUnixNano": _nanoseconds(max(span.start, span.end)),  # A log's clock may go back.
        "attributes": _attributes(span.attributes | {"error.type": span.error}),
    }
    if span.error:
        message = (span.why or "")[:1000] if with_content else ""
        encoded["status"] = {"code": _ERROR, "message": message or span.error}
    return encoded


def _attributes(facts: Mapping[str, Any]) -> list[Json]:
    values: Iterable[tuple[str, Json | None]] = ((k, _value(fact)) for k, fact in facts.items())
    return [{"key": key, "value": value} for key, value in values if value]


def _value(fact: object) -> Json | None:
    if isinstance(fact, int):
        return {"intValue": str(fact)} if abs(fact) <= _LARGEST else None
    if isinstance(fact, float):
        return {"doubleValue": fact}
    return {"stringValue": fact} if isinstance(fact, str) else None


def _nanoseconds(milliseconds: int) -> str:
    return str(min(max(milliseconds * 1_000_000, 0), _LARGEST))


def _digest(size: int, seed: str) -> str:
    return hashlib.sha256(seed.encode(errors="replace")).hexdigest()[: 2 * size]

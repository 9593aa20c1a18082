"""Queries and assertions on any log that wakeline can read."""

import asyncio
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NoReturn, Self, Unpack
from unittest.mock import patch

from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.projections.summary import Summary
from wakeline.python_api import Choices, options_from
from wakeline.replay.labels import describe, type_filter, type_fits
from wakeline.replay.log import open_log
from wakeline.testing.patterns import camel, closeness, containing, matches
from wakeline.tools.registry import ORIGINAL

Row = dict[str, Any]
Expected = str | tuple[str, Row]  # a type, or a type and a pattern for its data

_AROUND = 3  # events on each side


@dataclass(frozen=True)
class CallRecord:
    """A call with its result. `text` is None while it has none."""

    id: str
    name: str
    arguments: Any  # as it ran with them, if a hook rewrote them
    seq: int  # of its result, or else of the reply that made it
    text: str | None = None
    value: Any = None
    is_error: bool = False
    code: str | None = None


@dataclass(frozen=True)
class RequestRecord:
    seq: int
    model: str  # PROVIDER/MODEL
    tools: list[str]


class SessionLog:
    """A snapshot of a log, taken when this object is made. Only `wait_for` reads the log again.

    Events are JSON, as they are stored. A failed assertion shows what was expected, the nearest
    match, and the events around it.
    """

    def __init__(
        self, session: str | os.PathLike[str], root: str | os.PathLike[str] | None = None
    ) -> None:
        self._log = open_log(session, root)
        self.id, self.path = self._log.id, self._log.path
        self._isolate: Callable[[], AbstractContextManager[object]] = _scrubbed
        self._tools: Sequence[Callable[..., Any]] = ()  # that a harness gave the session
        self._read()

    def __repr__(self) -> str:
        return f"<SessionLog {self.id}: {self.status}>"

    # Queries

    @property
    def status(self) -> str:
        return self.summary.status

    def events(self, type: str = "*", /, **data: Any) -> list[Row]:
        """Return the events of a type (`tool/*` works) whose `data` matches."""
        return [event.as_dict() for event in self._matching(type, data)]

    def messages(self, kind: str, text: Any = None) -> list[Row]:
        """Return the prompts (`user`), or notices of another source kind, that hold some text."""
        found = self._matching("user/message", {"source": {"kind": kind}})
        wanted = (e for e in found if text is None or matches(containing(text), _text(e)))
        return [event.as_dict()["data"] for event in wanted]

    def calls(self, name: str | None = None, /, **arguments: Any) -> list[CallRecord]:
        """Return the matching calls, in the order in which the model made them."""
        named = (call for call in self._calls() if name in (None, call.name))
        return [call for call in named if not arguments or matches(arguments, call.arguments)]

    def requests(self) -> list[RequestRecord]:
        """Return a record for each `request/header`, which is logged when the route or tools
        change.
        """
        return [
            RequestRecord(e.seq, str(data.header.config), [t.name for t in data.header.tools or ()])
            for e in self._events
            if isinstance(data := e.data, v.RequestHeader)
        ]

    def children(self) -> list[Self]:
        found = [type(self)(child.path) for child in self._log.children()]
        for child in found:
            child._isolate, child._tools = self._isolate, self._tools
        return found

    def wait_for(self, type: str, /, *, timeout: float = 10, **data: Any) -> Row:
        """Wait for an event in a session that another process or thread is driving."""
        __tracebackhide__ = True
        deadline = time.monotonic() + timeout
        while not (found := self.events(type, **data)):
            if time.monotonic() > deadline:
                self._miss(f"within {timeout:g} s, ", type, data)
            time.sleep(0.02)
            self._read()
        return found[0]

    # Assertions

    def assert_event(self, type: str, /, *, times: int | None = None, **data: Any) -> Row:
        __tracebackhide__ = True
        if times == 0:
            raise ValueError("for an event that is not there, use assert_no_event")
        found = self._matching(type, data)
        if not found:
            self._miss("", type, data)
        if times not in (None, len(found)):
            expected = f"{_spelt(type, data)} {times} times"
            self._fail(expected, f"it is there {len(found)} times", found[-1].seq)
        return found[0].as_dict()

    def assert_no_event(self, type: str, /, **data: Any) -> None:
        __tracebackhide__ = True
        self._assert_whole()  # A damaged log may have lost that very event.
        self._check_spelling(type, data)
        if found := self._matching(type, data):
            self._fail(f"no {_spelt(type, data)}", _shown(found[0]), found[0].seq)

    def assert_order(self, *expected: Expected) -> None:
        """Assert that these events occur in this order. Other events may lie between them."""
        __tracebackhide__ = True
        after = -1
        for entry in expected:
            type_, data = (entry, {}) if isinstance(entry, str) else entry
            later = [event.seq for event in self._matching(type_, data) if event.seq > after]
            if not later:
                self._miss(f"after seq {after}, " if after >= 0 else "", type_, data)
            after = later[0]

    def assert_call(
        self,
        name: str,
        arguments: Row | None = None,
        *,
        text: Any = None,
        value: Any = None,
        error: bool = False,
    ) -> CallRecord:
        """Assert that a call's result has some text and value, and failed only if `error`."""
        __tracebackhide__ = True
        given = {"name": name, "arguments": arguments, "text": containing(text), "value": value}
        pattern = {key: part for key, part in given.items() if part is not None}
        pattern["is_error"] = error
        ended = [call for call in self._calls() if call.text is not None]
        nearest = max(
            ended or self._calls(),
            key=lambda c: (c.name == name, closeness(pattern, vars(c))),
            default=None,
        )
        if nearest is None or nearest.text is None or not matches(pattern, vars(nearest)):
            seq = nearest.seq if nearest else None
            self._fail(f"a call with a result: {pattern}", repr(nearest or "no calls"), seq)
        return nearest

    def assert_request(
        self, index: int, *, model: Any = None, tools: Sequence[str] | None = None
    ) -> None:
        """Check the `request/header` at this index, from 0.

        `tools` must list all tools, in any order. It may leave out the built-in tools that are
        newer than 0.1.0, so that a new release does not break the test.
        """
        __tracebackhide__ = True
        requests = self.requests()
        expected = f"request/header {index} with model={model!r}, tools={tools}"
        if not -len(requests) <= index < len(requests):
            seq = requests[-1].seq if requests else None
            self._fail(expected, f"there are {len(requests)}", seq)
        found = requests[index]
        offered, optional = set(found.tools), self._newer_built_ins(found.seq)
        has_tools = tools is None or offered - optional <= set(tools) <= offered
        if not (matches(model or found.model, found.model) and has_tools):
            self._fail(expected, repr(found), found.seq)

    def assert_message(self, kind: str, text: Any = None) -> Row:
        __tracebackhide__ = True
        if not (found := self.messages(kind, text)):
            condition = "" if text is None else f"holding {text!r}, "
            self._miss(condition, "user/message", {"source": {"kind": kind}})
        return found[0]

    def assert_status(self, status: str) -> None:
        __tracebackhide__ = True
        if self.status != status:
            detail = f" ({self.summary.detail})" if self.summary.detail else ""
            self._fail(f"the status {status}", self.status + detail, None)

    def assert_children(self, *names: str) -> None:
        """Assert that the children have exactly these names, in any order."""
        __tracebackhide__ = True
        found = sorted(child.name or child.id for child in self.summary.children)
        if found != sorted(names):
            self._fail(f"the children {sorted(names)}", str(found), None)

    def assert_clean_audit(self) -> None:
        """Assert that no finding has the severity `error`, here or in a descendant."""
        __tracebackhide__ = True
        if errors := [finding for finding in self._log.audit() if finding.severity == "error"]:
            seq = errors[0].seq if errors[0].session == self.id else None
            listed = "; ".join(f"{error.code}: {error.message}" for error in errors[:5])
            self._fail("a clean audit", listed, seq)

    def assert_succeeded(self, *, commands_may_fail: bool = False) -> None:
        """Assert that the session completed, no call or command failed, and the audit is clean.

        What the model claims does not count.
        """
        __tracebackhide__ = True
        self.assert_status("completed")
        for call in self._calls():
            if call.is_error or (_exited_badly(call) and not commands_may_fail):
                self._fail("no failed call", repr(call), call.seq)
        self.assert_clean_audit()

    def assert_rerun(
        self,
        *,
        live_tools: bool = False,
        workspace: str | os.PathLike[str] | None = None,
        **choices: Unpack[Choices],
    ) -> None:
        """Assert that the current runtime does the same with this log's replies.

        See `wakeline rerun`. `tools` defaults to those that the harness gave the session.
        """
        __tracebackhide__ = True
        from wakeline.replay.rerun.run import rerun

        choices.setdefault("tools", self._tools)
        folder = Path(workspace) if workspace else None
        with self._isolate():
            live = live_tools or bool(folder)
            outcome = asyncio.run(rerun(self.path, options_from(choices), live=live, folder=folder))
        if found := outcome.divergence:
            difference = f"step {found.step} differs in {found.what}:\n{found.diff}"
            self._fail("the same again", difference, found.seq)

    def _read(self) -> None:
        self.summary: Summary = self._log.summary()
        self._events = list(self._log.events())

    def _matching(self, type_: str, data: Row) -> list[v.Event]:
        typed = filter(type_filter([type_]), self._events)
        return [event for event in typed if not data or matches(data, event.as_dict().get("data"))]

    def _calls(self) -> list[CallRecord]:
        records: list[CallRecord] = []
        places: dict[str | None, int] = {}
        for event in self._events:
            if isinstance(data := event.data, v.AssistantMessage):
                for call in data.message.calls:
                    places[call.id], given = len(records), jsontext.as_object(call.arguments)
                    arguments = call.arguments if given is None else given
                    records.append(CallRecord(call.id, call.name, arguments, event.seq))
            elif isinstance(data, v.ToolCall) and data.rewritten and data.call_id in places:
                at = places[data.call_id]
                records[at] = replace(records[at], arguments=jsontext.as_object(data.rewritten))
            elif isinstance(data, v.ToolResult) and event.surface_op == "append":
                place = places.get(data.message.tool_call_id)
                if place is not None:
                    records[place] = _with_result(records[place], data, event.seq)
        return records

    def _newer_built_ins(self, seq: int) -> set[str]:
        """The log says which they are, since a tool of dsh or the user may have the same name."""
        terms = [e.data for e in self._events if e.seq < seq and isinstance(e.data, v.Terms)]
        built_ins = terms[-1].built_ins if terms else None
        if built_ins is None:
            return set()
        return (set(built_ins.tools) - ORIGINAL) | set(built_ins.for_agent_files)

    def _check_spelling(self, type_: str, data: Row) -> None:
        """Reject a misspelt type or key, which would match nothing and so prove any absence."""
        logged = self._matching(type_, {})
        known = [payload for name, payload in v.PAYLOADS.items() if type_fits(name, [type_])]
        untyped = type_.startswith("plugin:") or any(type_fits(name, [type_]) for name in v.UNTYPED)
        if not (logged or known or untyped):
            raise ValueError(f"there is no such type of event as {type_!r}")
        keys = {key for payload in known for key in payload.__struct_encode_fields__}
        payloads = (event.as_dict().get("data") for event in logged)
        keys.update(key for payload in payloads if isinstance(payload, dict) for key in payload)
        if known and (stray := [key for key in data if key not in keys and camel(key) not in keys]):
            raise ValueError(f"{type_} has no key {stray[0]!r}; it has {', '.join(sorted(keys))}")

    def _assert_whole(self) -> None:
        __tracebackhide__ = True
        if self.status == "damaged":
            self._fail("a log that can be read to its end", str(self.summary.detail), None)

    def _miss(self, condition: str, type_: str, data: Row) -> NoReturn:
        __tracebackhide__ = True
        candidates = self._matching(type_, {})
        nearest = max(
            candidates, key=lambda e: closeness(data, e.as_dict().get("data")), default=None
        )
        types = ", ".join(sorted({event.type for event in self._events}))
        found = _shown(nearest) if nearest else f"none of that type; the log has {types}"
        self._fail(condition + _spelt(type_, data), found, nearest.seq if nearest else None)

    def _fail(self, expected: str, nearest: str, seq: int | None) -> NoReturn:
        __tracebackhide__ = True
        events = self._events
        middle = next((i for i, e in enumerate(events) if e.seq == seq), len(events) - 1)
        around = events[max(middle - _AROUND, 0) : middle + _AROUND + 1]
        rows = [_row(event, event.seq == seq) for event in around]
        lines = [f"expected: {expected}", f"nearest:  {nearest[:4000]}", f"in {self.path}:", *rows]
        raise AssertionError("\n".join(lines))


def _with_result(call: CallRecord, result: v.ToolResult, seq: int) -> CallRecord:
    stored = result.own_meta
    text, code = result.message.text, result.error.code if result.error else None
    value = stored.get("value", text) if stored is not None else None
    return replace(
        call, seq=seq, text=text, value=value, is_error=bool(result.message.is_error), code=code
    )


def _exited_badly(call: CallRecord) -> bool:
    if call.name != "bash":
        return False
    if isinstance(call.value, dict):
        return bool(call.value.get("exit_code") or call.value.get("timed_out"))
    return bool(re.search(r"\[exit code: [1-9]\d*\]", call.text or ""))  # in dsh's words


@contextmanager
def _scrubbed() -> Iterator[None]:
    with TemporaryDirectory() as home:
        env = {"HOME": home, "PATH": os.pathsep.join(os.get_exec_path()), "LANG": "C.UTF-8"}
        with patch.dict(os.environ, env, clear=True):
            yield


def _row(event: v.Event, marked: bool) -> str:
    gist = " ".join(describe(event).split())[:120]
    return f"  {'>' if marked else ' '} {event.seq:>4} {event.type:20} {gist}"


def _text(event: v.Event) -> str:
    return event.data.text if isinstance(event.data, v.UserMessage) else ""


def _spelt(type_: str, data: Row) -> str:
    return f"{type_} {data}" if data else type_


def _shown(event: v.Event) -> str:
    return f"seq {event.seq}, {event.type} {jsontext.as_text(event.as_dict().get('data'))}"

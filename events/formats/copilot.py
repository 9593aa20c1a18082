"""Converts Copilot CLI's sessions.

Newer versions record the counts of each request. Older ones give a reply only its output tokens,
and state totals at shutdown. What those add is shared out evenly among the replies.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.events.disk import open_regular
from wakeline.events.formats import converter, counts
from wakeline.events.formats.codex.patches import files_in
from wakeline.events.formats.converter import Row, content_of, milliseconds, string, text_of
from wakeline.events.formats.editing import EditingConverter, retold
from wakeline.events.formats.transcript import Format, Transcript, first_time, home, rows_of
from wakeline.events.messages import Block, Call, Reasoning, Source, Usage

_COUNTS: counts.Keys = {
    "inputTokens": counts.INPUT,
    "outputTokens": counts.OUTPUT,
    "cacheReadTokens": counts.INPUT + counts.READ,
    "cacheWriteTokens": counts.INPUT + counts.WRITE,
    "reasoningTokens": (),
}
_Counts = tuple[int, ...]  # in that order; the input includes the cached tokens
_NOTHING = (0,) * len(_COUNTS)
_PROMPT = counts.INPUT + counts.READ + counts.WRITE
_MOST_UNSEEN = 10_000  # requests without a row, in one shutdown
# These describe the program's own state, or repeat what other rows say.
_BOOKKEEPING = re.compile(
    r"(hook|permission|subagent|skill|mcp|external_tool|tool_search|human_response)\..+"
    r"|assistant\.(turn_start|intent|usage|\w+_delta)|tool\.(execution_\w+|user_requested)"
    r"|session\.(info|warning|idle|handoff|truncation|compaction_start|task_complete|binary_asset"
    r"|usage_info|usage_checkpoint|completion_receipt|model_deselected|mode_notice_delivered"
    r"|auto_mode_resolved|permission_recovery|schedule_\w+|canvas\.\w+|\w+_changed|\w+_loaded)"
)


@dataclass
class _Request:
    id: str
    model: str
    counts: _Counts
    is_complete: bool
    unknown: tuple[str, ...]

    @property
    def route(self) -> v.Route:
        return v.Route("github-copilot", self.model)

    def add(self, more: _Counts) -> Usage:
        """Add counts, and return them as a further part of this request."""
        self.counts = _sum([self.counts, more])
        return self.usage(more)

    def usage(self, part: _Counts) -> Usage:
        prompt, output, read, written, thought = part
        fresh, is_partial = max(prompt - read - written, 0), not self.is_complete
        return Usage(
            fresh,
            output,
            read,
            written,
            thought,
            estimated=is_partial,
            reply_id=self.id,
            unknown=self.unknown,
        )


class _Total(NamedTuple):
    requests: int
    counts: _Counts
    unknown: tuple[str, ...]


class Copilot(EditingConverter):
    FORMAT = "copilot-cli"

    def __init__(self, header: v.Header, workspace: Path) -> None:
        super().__init__(header)
        self._workspace = workspace  # the file that has the session's name
        self._name: str | None = None
        self._model = "unknown"
        self._row = ""  # the id of the row that is being converted
        self._rows: dict[str, int] = {}  # the place of each row
        self._thoughts: list[Block] = []
        self._patches: dict[str, str] = {}  # by call
        self._recent: list[_Request] = []  # since the last shutdown
        self._earlier: list[_Request] = []
        self._records_requests = False  # The versions that do so write cumulative totals.
        self._awaited: dict[object, _Request] = {}  # by agent: counted, and its reply is to come
        self._last_reply: dict[object, _Request] = {}  # by agent

    def convert(self, row: Row) -> None:
        kind, data = string(row["type"]), row.get("data") or {}
        self.time = milliseconds(row.get("timestamp")) or self.time
        self._row = self._id(row.get("id"))
        self._rows.setdefault(self._row, len(self._rows))
        agent = row.get("agentId") or data.get("parentToolCallId")
        if kind == "session.usage_record":
            self._records_requests = True
            request = self._add_request(data["usage"], is_complete=True)
            self._count_awaited(agent)
            self._awaited[agent] = request
        elif kind == "assistant.message":
            self._assistant(data, agent)
        elif kind == "session.shutdown":
            self._shut_down(data)
        elif kind == "session.compaction_complete":
            self._compact(data, agent)
        elif agent:  # A subagent's rows are paid for, and are no part of this conversation.
            self.keep(row, v.CONTEXT)
        else:
            self._converse(kind, row, data)

    def finish(self, may_grow: bool) -> list[v.Event]:
        for agent in () if may_grow else list(self._awaited):
            self._count_awaited(agent)
        events = super().finish(may_grow)
        # The title comes last, so that a new name leaves the other events' seqs as they are.
        if not may_grow and (name := _given_name(self._workspace)) and name != self._name:
            self._name = name
            self.add(v.Title(name, (), v.Cause("user")))
        return events + self._take_events()

    def _converse(self, kind: str, row: Row, data: Row) -> None:
        match kind:
            case "user.message" | "system.notification":
                self._user(data, is_typed=kind == "user.message" and not _is_injected(data))
            case "assistant.reasoning":
                self._thoughts.append(Reasoning(string(data["content"])))
            case "assistant.turn_end":
                self._thoughts = []
                if self._has_answered:
                    self.end_turn(converter.COMPLETED)
            case "tool.execution_complete" if data["toolCallId"] in self.open_calls:
                self._result(data)
            case "tool.execution_complete" | "system.message":  # The user may run a tool too.
                self.keep(row, v.CONTEXT)
            case "session.start" | "session.resume" | "session.model_change":
                self._model = string(
                    data.get("newModel") or data.get("selectedModel") or self._model
                )
            case "session.title_changed":
                self.add(v.Title(string(data["title"]), (), v.Cause("user")))
            case "session.error" if self.in_turn:
                self.fail_unless_retried(data.get("message"), data.get("statusCode"))
            case "session.error":
                self.keep(row, v.CONTEXT)
            case "abort":
                self.end_turn(converter.ABORTED)
            case "session.context_cleared":
                self.keep_only([], ends_turn=True)
            case "session.snapshot_rewind":
                first = self._rows[data["upToEventId"]]
                self.keep_only([e for e in self.entries if self._rows[e] < first], ends_turn=True)
            case _ if not _BOOKKEEPING.fullmatch(kind):
                self.keep(row)

    def _user(self, data: Row, is_typed: bool) -> None:
        content = content_of(data["content"])
        if is_typed:
            self.start_turn()
        (self.attach if self.open_calls else self.begin)(self._row, f"User: {text_of(content)}")
        self.add_message(self._row, content, Source("user" if is_typed else "context"))

    def _assistant(self, data: Row, agent: object) -> None:
        blocks = [] if agent else self._blocks(data)
        request = self._awaited.pop(agent, None)
        if request is None and data.get("chunkIndex") and agent in self._last_reply:
            request = self._last_reply[agent]  # This row continues that reply.
            more = max(self.count(data.get("outputTokens")) - request.counts[1], 0)
            usage = request.add((0, 0 if request.is_complete else more, 0, 0, 0))
        else:
            request = request or self._add_request(data, is_complete=False)
            usage = request.usage(request.counts)
        self._last_reply[agent] = request
        if agent:
            return self.count_request(request.id, request.route, usage)
        self._model = request.model
        self.begin(self._row, retold(blocks), is_reply=True)
        reply = self.reply_for(self._row, self._row, request.route)
        reply.blocks, reply.usage = blocks, usage
        return self.flush_reply()

    def _blocks(self, data: Row) -> list[Block]:
        blocks, self._thoughts = self._thoughts, []
        if not blocks and (thought := data.get("reasoningText")):
            blocks.append(Reasoning(string(thought)))
        blocks += content_of(data.get("content") or None)
        self._patches = {}
        for asked in data.get("toolRequests") or ():
            given = asked.get("arguments") or {}
            given = (
                given if isinstance(given, dict) else jsontext.as_object(given) or {"input": given}
            )
            blocks.append(
                Call(string(asked["toolCallId"]), string(asked["name"]), jsontext.as_text(given))
            )
            if asked["name"] == "apply_patch":
                self._patches[asked["toolCallId"]] = "\n".join(map(str, given.values()))
        return blocks

    def _result(self, data: Row) -> None:
        failed = not data.get("success", not data.get("error"))
        given = (failed and data.get("error")) or data.get("result")
        text = given.get("content", given.get("message")) if isinstance(given, dict) else given
        content, meta = content_of(text), None
        if not failed and (patch := self._patches.get(data["toolCallId"])):
            files = files_in(patch)
            moved = {old: "" for old, _, _ in files}
            meta = {"changes": moved | {new: "".join(hunks) for _, new, hunks in files}}
        self.attach(self._row, f"Result: {text_of(content)}")
        self.result(data["toolCallId"], content, failed, meta)

    def _compact(self, data: Row, agent: object) -> None:
        if agent in self._awaited:
            self._count_awaited(agent)
        elif used := data.get("compactionTokensUsed"):
            old = {
                "input": "inputTokens",
                "output": "outputTokens",
                "cachedInput": "cacheReadTokens",
            }
            named = {old.get(name, name): value for name, value in used.items()}
            self._count(self._add_request(named, is_complete=True))
        if not agent and data.get("success") and (summary := data.get("summaryContent")):
            self.define(self._row, string(summary), is_summary=True)
            self.keep_only([self._row])

    def _add_request(self, stated: Row, is_complete: bool) -> _Request:
        model = string(stated.get("model") or self._model)
        id_ = f"{self._row}@{self.time}"
        found, unknown = counts.read(stated, _COUNTS, self.bad_counts)
        if not is_complete:
            lacks_output = "output" in unknown or "outputTokens" not in stated
            unknown = counts.ALL if lacks_output else _PROMPT
        self._recent.append(_Request(id_, model, tuple(found), is_complete, unknown))
        return self._recent[-1]

    def _count(self, request: _Request) -> None:
        self.count_request(request.id, request.route, request.usage(request.counts))

    def _count_awaited(self, agent: object) -> None:
        if request := self._awaited.pop(agent, None):
            self._count(request)

    def _shut_down(self, data: Row) -> None:
        for agent in list(self._awaited):
            self._count_awaited(agent)
        metrics = counts.section(data.get("modelMetrics"), self.bad_counts) or {}
        totals = {model: self._total(stated) for model, stated in metrics.items()}
        whole = self._earlier + self._recent
        is_cumulative = "accountingSnapshot" in data or self._covers(list(totals.values()), whole)
        self._complete(totals, whole if is_cumulative else self._recent)
        self._earlier, self._recent = self._earlier + self._recent, []

    def _total(self, stated: object) -> _Total:
        parts = counts.section(stated, self.bad_counts) or {}
        found, unknown = counts.read(parts.get("usage"), _COUNTS, self.bad_counts)
        requests = counts.section(parts.get("requests"), self.bad_counts) or {}
        return _Total(self.count(requests.get("count")), tuple(found), unknown)

    def _covers(self, totals: list[_Total], whole: list[_Request]) -> bool:
        """Whether totals count from the session's start, and not from the last shutdown."""
        made, stated = sum(one.requests for one in totals), _sum([one.counts for one in totals])
        if 0 < made < len(whole) or any(map(int.__lt__, stated, _sum(_of(whole)))):
            return False
        fits_whole, fits_recent = (
            (stated[1] == _sum(_of(some))[1], made == len(some)) for some in (whole, self._recent)
        )
        return self._records_requests if fits_whole == fits_recent else fits_whole > fits_recent

    def _complete(self, totals: dict[str, _Total], covered: list[_Request]) -> None:
        """Add what the totals count beyond the requests that they cover."""
        strays = [request for request in covered if request.model not in totals]
        for model, total in totals.items():
            own = [request for request in covered if request.model == model]
            if not own or len(totals) == 1:  # A reply may name its model otherwise, or not at all.
                own, strays = own + strays, []
            rest = tuple(max(a - b, 0) for a, b in zip(total.counts, _sum(_of(own)), strict=True))
            partial = [request for request in own if request.unknown or not request.is_complete]
            if any(rest):
                unseen = total.requests - len(own) - len(strays)
                partial += self._add_unseen(model, max(unseen, 0 if partial else 1))
            for request, share in zip(partial, _shares(rest, len(partial)), strict=True):
                request.model = model
                request.unknown = tuple(name for name in request.unknown if name in total.unknown)
                self.count_request(request.id, request.route, request.add(share))
                request.is_complete = True

    def _add_unseen(self, model: str, number: int) -> list[_Request]:
        """Add the requests that only a total tells of."""
        if number > _MOST_UNSEEN:
            self.bad_counts.append(f"a count of {number} requests without a row was taken as 1")
            number = 1
        first = f"{self._row}@{self.time}/{model}"
        ids = (f"{first}/{place}" if place else first for place in range(number))
        unseen = [_Request(id_, model, _NOTHING, False, counts.ALL) for id_ in ids]
        self._recent += unseen
        return unseen


def _of(requests: list[_Request]) -> list[_Counts]:
    return [request.counts for request in requests]


def _sum(several: list[_Counts]) -> _Counts:
    return tuple(map(sum, zip(_NOTHING, *several, strict=True)))


def _shares(whole: _Counts, number: int) -> Iterator[_Counts]:
    """Divide counts evenly, so that they add up exactly and each input covers its cached part."""
    prompt, output, read, written, thought = whole
    parts = (max(prompt - read - written, 0), output, read, written, thought)
    for place in range(number):
        fresh, output, read, written, thought = ((part + place) // number for part in parts)
        yield fresh + read + written, output, read, written, thought


def _is_injected(data: Row) -> bool:
    source = str(data.get("source"))
    return source.startswith(("skill", "agent", "system")) or bool(
        data.get("isAutopilotContinuation")
    )


def _given_name(workspace: Path) -> str | None:
    """Return the name that the user gave the session. Copilot's own is the first prompt."""
    with suppress(OSError), open_regular(workspace) as file:
        if b"user_named: true" in (text := file.read(1 << 16)):
            from ruamel.yaml import YAML
            from ruamel.yaml.error import YAMLError

            with suppress(YAMLError, RecursionError, *converter.MALFORMED):
                return string(YAML(typ="base").load(text)["name"])
    return None


def recognise(file: BinaryIO, path: Path, live: bool) -> Transcript | None:
    match next(rows_of(path), {}):
        case {"type": "session.start", "data": {"sessionId": str(id_)} as data}:
            began = milliseconds(data.get("startTime")) or first_time(path, rows_of(path))
            context = data.get("context")
            cwd = context.get("cwd") if isinstance(context, dict) else None
            header = converter.header(id_, began, cwd)
            return Transcript(path, Copilot(header, path.with_name("workspace.yaml")))
    return None


def _homes() -> list[Path]:
    return [home("COPILOT_HOME", "~/.copilot") / "session-state"]


FORMAT = Format(Copilot.FORMAT, "Copilot CLI", _homes, recognise)

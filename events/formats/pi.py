"""Converts pi's sessions. Entries form a tree, and the conversation is the path to the last one."""

import os
from pathlib import Path
from typing import BinaryIO

from msgspec.structs import replace

from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.events.formats import converter, counts
from wakeline.events.formats.converter import Row, content_of, milliseconds, string, text_of
from wakeline.events.formats.editing import EditingConverter, retold
from wakeline.events.formats.transcript import Format, Transcript, first_time, home, rows_of
from wakeline.events.messages import Block, Call, Reasoning, Source, Text, Usage

# These describe pi's own state, or repeat what each reply says.
_BOOKKEEPING = ("model_change", "thinking_level_change", "label", "custom")
_COUNTS: counts.Keys = {
    "input": counts.INPUT,
    "output": counts.OUTPUT,
    "cacheRead": counts.READ,
    "cacheWrite": counts.WRITE,
    "reasoning": (),
    "cacheWrite1h": counts.WRITE,
}


class Pi(EditingConverter):
    FORMAT = "pi"

    def __init__(self, header: v.Header) -> None:
        super().__init__(header)
        self._parents: dict[str, str | None] = {}
        self._leaf: str | None = None
        self._first_kept: dict[str, object] = {}  # by compaction
        self._targets: dict[str, str] = {}  # the entry that each context edit replaces
        self._model = v.Route("unknown", "unknown")

    def convert(self, row: Row) -> None:
        kind = string(row["type"])
        if kind == "session":
            return
        written = milliseconds(row.get("timestamp"))
        if written >= self.header.created_at:  # A fork's copies keep their times.
            self.end_inheritance()
        self.time = written or self.time
        id_ = self._link(row)
        if kind == "message":
            self._message(id_, row, row["message"])
        elif kind == "custom_message":
            self._context(id_, content_of(row["content"]))
        elif kind == "branch_summary":
            self._count(id_, row)
            self._context(id_, content_of(row["summary"]))
        elif kind == "compaction":
            self._compact(id_, row)
        elif kind == "context_edit":
            self._edit(id_, row)
        elif kind == "usage":
            self._count(id_, row)
        elif kind == "session_info":
            if name := string(row.get("name") or ""):
                self.add(v.Title(name, (), v.Cause("user")))
        elif kind not in _BOOKKEEPING:
            self.keep(row)
        elif kind == "model_change":
            self._model = self._route_of(row | {"model": row.get("modelId")})

    def _link(self, row: Row) -> str:
        """Put an entry in the tree, and go to its branch. Version 1 has neither ids nor parents."""
        id_ = row.get("id")
        if not isinstance(id_, str) or id_ in self._parents:
            id_ = f"{self.header.id}-entry-{len(self._parents) + 1}"
        parent = row.get("parentId", self._leaf)
        if parent is not None and parent not in self._parents:  # It was on a damaged line.
            parent = self._leaf
        if parent != self._leaf:
            self.keep_only(self._seen_from(parent), ends_turn=True)
        self._parents[id_], self._leaf = parent, id_
        return id_

    def _seen_from(self, leaf: str | None) -> list[str]:
        """Return the entries that the model sees at the end of a branch."""
        path = []
        while leaf is not None:
            path.append(leaf)
            leaf = self._parents[leaf]
        path.reverse()
        edits = {self._targets[entry]: entry for entry in path if entry in self._targets}
        if compactions := [entry for entry in path if entry in self._first_kept]:
            last, kept = compactions[-1], self._first_kept[compactions[-1]]
            since = path[path.index(kept if kept in path else last) :]
            path = [last, *(entry for entry in since if entry not in self._first_kept)]
        return [edits.get(entry, entry) for entry in path if entry not in self._targets]

    def _message(self, id_: str, row: Row, message: Row) -> None:
        match message["role"]:
            case "user":
                content = content_of(message["content"])
                self.start_turn()
                self.begin(id_, f"User: {text_of(content)}")
                self.add_message(id_, content, Source("user"))
            case "assistant":
                self._assistant(id_, message)
            case "toolResult":
                content = content_of(message.get("content"))
                self._count(id_, message)  # A tool may ask a model itself.
                self.attach(id_, f"Result: {text_of(content)}")
                self.result(message["toolCallId"], content, bool(message.get("isError")), None)
            case "bashExecution" if not message.get("excludeFromContext"):
                ran = f"$ {string(message['command'])}\n{message.get('output') or ''}"
                self._context(id_, (Text(ran),))
            case "custom" | "hookMessage":
                self._context(id_, content_of(message["content"]))
            case "system" | "bashExecution":
                self.keep(row, v.CONTEXT)
            case _:
                self.keep(row)

    def _assistant(self, id_: str, message: Row) -> None:
        given, reason = message.get("content") or [], message.get("stopReason")
        blocks = [_block(block) for block in (given if isinstance(given, list) else [given])]
        self._model = self._route_of(message)
        if blocks or reason not in ("error", "aborted"):
            usage = self._usage(message["usage"]) if message.get("usage") else None
            self.begin(id_, retold(blocks), is_reply=True)
            reply = self.reply_for(id_, id_, self._model)
            reply.blocks, reply.usage = blocks, usage
            reply.ends_turn = reason == "stop" if reason else None
            self.flush_reply()
        else:
            self._count(id_, message)
        if reason == "error":
            self.fail_unless_retried(message.get("errorMessage") or "The request failed.")
        elif reason == "aborted":
            self.end_turn(converter.ABORTED)
        elif reason == "length" and not self.open_calls:
            self.end_turn(v.EndReason("max-tokens"))

    def _context(self, id_: str, content: tuple[Block, ...]) -> None:
        (self.attach if self.open_calls else self.begin)(id_, text_of(content))
        self.add_message(id_, content, Source("context"))

    def _compact(self, id_: str, row: Row) -> None:
        self._count(id_, row)
        self.define(id_, string(row["summary"]), is_summary=True)
        self._first_kept[id_] = row.get("firstKeptEntryId")
        if type(line := row.get("firstKeptEntryIndex")) is int:  # Version 1 counts from the header.
            self._first_kept[id_] = dict(enumerate(self._parents, 1)).get(line)
        self.keep_only(self._seen_from(id_))

    def _edit(self, id_: str, row: Row) -> None:
        self._targets[id_] = string(row["targetId"])
        if (new := row.get("replacement")) is not None:
            content = new.get("content", new) if isinstance(new, dict) else new
            self.define(id_, text_of(content_of(content)))
        self.keep_only(self._seen_from(id_))

    def _count(self, id_: str, holder: Row) -> None:
        usage = self._usage(holder["usage"]) if holder.get("usage") else None
        if usage and (
            usage.prompt_tokens or usage.output_tokens or usage.cost_usd or usage.unknown
        ):
            self.count_request(id_, self._route_of(holder), usage)

    def _usage(self, given: object) -> Usage:
        """pi states a cost of 0 for a model that it has no price for, so 0 means unknown."""
        found, unknown = counts.read(given, _COUNTS, self.bad_counts)
        fresh, output, read, written, thought, hourly = found
        stated = given.get("cost") if isinstance(given, dict) else None
        cost = counts.dollars(stated.get("total") if isinstance(stated, dict) else stated)
        cost = cost or (None if fresh or output or read or written or unknown else 0.0)
        return Usage(
            fresh,
            output,
            read,
            written,
            thought,
            cost,
            cache_write_1h_tokens=hourly,
            unknown=unknown,
        )

    def _route_of(self, named: Row) -> v.Route:
        provider = named.get("provider") or self._model.provider
        return v.Route(string(provider), string(named.get("model") or self._model.model))


def _block(block: object) -> Block:
    match block:
        case {"type": "toolCall", "id": str(id_), "name": str(name), **rest}:
            return Call(id_, name, jsontext.as_text(rest.get("arguments") or {}))
        case {"type": "thinking", "thinking": str(thought)}:
            return Reasoning(thought)
    return content_of([block])[0]


def recognise(file: BinaryIO, path: Path, live: bool) -> Transcript | None:
    match first := next(rows_of(path), {}):
        case {"type": "session", "id": str(id_), "timestamp": str(at)} if "createdAt" not in first:
            began = milliseconds(at) or first_time(path, rows_of(path))
            header = converter.header(id_, began, first.get("cwd"))
            return Transcript(path, Pi(replace(header, is_seeded=has_source(path))))
    return None


def has_source(fork: Path) -> bool:
    """Whether a fork's source is still there. If not, the requests that it copied count here."""
    first = next(rows_of(fork), {})
    if not isinstance(source := first.get("parentSession") or first.get("branchedFrom"), str):
        return False
    named = Path(source)  # The store may have moved since.
    places = (named, fork.parent / named.name, fork.parent.parent / named.parent.name / named.name)
    return any(place != fork and os.path.isfile(place) for place in places)


def _homes() -> list[Path]:
    usual = home("PI_CODING_AGENT_DIR", "~/.pi/agent") / "sessions"
    return [usual, home("PI_CODING_AGENT_SESSION_DIR", str(usual))]


FORMAT = Format(Pi.FORMAT, "pi", _homes, recognise)

"""Converts the output of `opencode export`: one JSON document with a message for each step."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from msgspec.structs import replace

from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.events.disk import open_regular
from wakeline.events.formats import converter, counts
from wakeline.events.formats.converter import Row, TranscriptConverter, content_of, string
from wakeline.events.formats.transcript import Format, Transcript
from wakeline.events.frames import SIZE_LIMIT, Damage
from wakeline.events.messages import Call, Reasoning, Source, Text

# With stderr redirected too, a line of progress comes first.
START = re.compile(r'(?:Exporting session.*(?:\n\s*+)?)?(\{)\s*"info"\s*:\s*\{')
_MESSAGES = r'\s*,\s*"messages"\s*:\s*\[\s*'


def header_of(info: Row, first: Row) -> v.Header:
    """Build the header. `first` is the first message, which in a fork is older than the session."""
    began = converter.milliseconds(info["time"]["created"])
    made = converter.header(string(info["id"]), began, info.get("directory"), info.get("parentID"))
    with suppress(*converter.MALFORMED):
        if 0 < converter.milliseconds(first["info"]["time"]["created"]) < began:
            return replace(made, is_seeded=True)
    return made


class Opencode(TranscriptConverter):
    FORMAT = "opencode"

    def __init__(self, header: v.Header) -> None:
        super().__init__(header)
        self._inheriting = header.is_seeded

    def convert(self, row: Row) -> None:
        """Convert a row, which is either the session's `info` or a message."""
        if "parts" not in row:
            return self.add(v.Title(string(row["title"]), (), v.Cause("user")))
        info, parts = row["info"], row["parts"]
        created = converter.milliseconds(info["time"]["created"])
        if created >= self.header.created_at:  # a fork's copies have new ids, but the old times
            self._end_prefix()
        self.time = created or self.time
        return {"user": self._user, "assistant": self._assistant}[info["role"]](info, parts)

    def finish(self, may_grow: bool) -> list[v.Event]:
        self._end_prefix()
        return super().finish(may_grow)

    def _end_prefix(self) -> None:
        if self._inheriting:
            self._inheriting = False
            self.end_turn(converter.INTERRUPTED)
            self.add(v.EndSeed(inherited=True))

    def _user(self, info: Row, parts: list[Row]) -> None:
        self.start_turn()
        typed = [p for p in parts if p["type"] == "text" and not p.get("synthetic")]
        self.add_message(info.get("id"), content_of(typed), Source("user"))
        for part in parts:
            if part["type"] != "text":
                self.keep(part)
            elif part not in typed:
                self.add_message(part.get("id"), content_of([part]), Source("context"))

    def _assistant(self, info: Row, parts: list[Row]) -> None:
        route = v.Route(string(info["providerID"]), string(info["modelID"]))
        usage, error = counts.of_opencode(info, self.bad_counts), info.get("error")
        if parts or not error:
            reply = self.reply_for(object(), info.get("id"), route)
            reply.usage, reply.ends_turn = usage, False
            for part in parts:
                self._part(reply, part)
            self.flush_reply()
        for part in parts:
            if part["type"] == "tool" and part["state"]["status"] in ("completed", "error"):
                self._result(part["callID"], part["state"])
        self.time = converter.milliseconds(info["time"].get("completed")) or self.time
        if error and error["name"] == "MessageAbortedError":
            self.end_turn(converter.ABORTED)
        elif error:
            details = error.get("data") or {}
            self.fail(details.get("message") or error["name"], details.get("statusCode"))
        elif info.get("finish") in ("stop", "length"):
            self.end_turn(v.EndReason("completed" if info["finish"] == "stop" else "max-tokens"))

    def _part(self, reply: converter.Reply, part: Row) -> None:
        match part["type"]:
            case "text":
                reply.blocks.append(Text(string(part["text"])))
            case "reasoning":
                reply.blocks.append(Reasoning(string(part["text"])))
            case "tool":
                arguments = jsontext.as_text(part["state"].get("input") or {})
                reply.blocks.append(Call(string(part["callID"]), string(part["tool"]), arguments))
            case "step-start" | "step-finish":  # the message has the same counts
                pass
            case "patch":
                self.keep(part, v.CONTEXT)
            case _:
                self.keep(part)

    def _result(self, call_id: str, state: Row) -> None:
        self.time = converter.milliseconds(state.get("time", {}).get("end")) or self.time
        failed = state["status"] == "error"
        self.result(call_id, content_of(state.get("error" if failed else "output")), failed, None)


class Export(Transcript):
    """A transcript that is one JSON document.

    Messages are parsed one at a time, so those before any damage can still be read.
    """

    def __init__(self, path: Path, text: str, start: int) -> None:
        self._text, self._at = text, text.index("{", start + 1)
        self._info = self._next()
        header = header_of(self._info, self._first_message())
        super().__init__(path, Opencode(header))

    def read(self, file: BinaryIO, live: bool) -> Iterator[v.Event | Damage]:
        if self.cursor:
            return
        yield from self._fed(self._info, 0)
        try:
            self._skip(_MESSAGES)
            while not self._skip(r"\s*(\]|,?)\s*").strip().startswith("]"):
                yield from self._fed(self._next(), 0)
        except (ValueError, RecursionError) as error:
            at = getattr(error, "pos", self._at)
            place = f"line {self._text.count(chr(10), 0, at) + 1}"
            message = f"{place}: it is cut short or not JSON, and nothing after it was read"
            yield Damage("bad-line", message, len(self._text[:at].encode()))
        yield from self.converter.finish(may_grow=False)
        self.cursor = file.seek(0, 2)

    def _first_message(self) -> Row:
        at = self._at
        try:
            self._skip(_MESSAGES)
            return self._next()
        # There is no message, or `read` will report the damage.
        except (ValueError, RecursionError):
            return {}
        finally:
            self._at = at

    def _next(self) -> Row:
        value, self._at = json.JSONDecoder().raw_decode(self._text, self._at)
        return value if isinstance(value, dict) else {"value": value}

    def _skip(self, pattern: str) -> str:
        found = re.compile(pattern).match(self._text, self._at)
        if found is None:
            raise ValueError("not an export")
        self._at = found.end()
        return found[0]


def recognise(file: BinaryIO, path: Path, live: bool) -> Transcript | None:
    if start := START.match(_text(file.read(4096))):
        file.seek(0)
        with suppress(*converter.MALFORMED, RecursionError):
            return Export(path, _text(file.read(SIZE_LIMIT)), start.start(1))
    return None


def is_export(path: str) -> bool:
    try:
        with open_regular(path) as file:
            return bool(START.match(_text(file.read(4096))))
    except OSError:
        return False


def _text(data: bytes) -> str:
    import webencodings

    return webencodings.decode(data, "utf-8")[0].lstrip()


FORMAT = Format(Opencode.FORMAT, "opencode", list, recognise)

"""Converts the output of `opencode export`: one JSON document with a message for each step."""

import re
from contextlib import suppress

from msgspec.structs import replace

from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.events.formats import converter, counts
from wakeline.events.formats.converter import Row, TranscriptConverter, content_of, string
from wakeline.events.messages import Call, Reasoning, Source, Text

# With stderr redirected too, a line of progress comes first.
START = re.compile(r'(?:Exporting session.*(?:\n\s*+)?)?(\{)\s*"info"\s*:\s*\{')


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
        usage, error = counts.of_opencode(info), info.get("error")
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

"""An index of what was said and done, for finding any substring.

Passages are kept compressed, in chunks. FTS5 knows only which trigrams each chunk has, without
positions or text, which keeps it small. So it names candidates, and the caller checks them.
"""

import os
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cached_property
from hashlib import sha256
from typing import Literal, NamedTuple

import msgspec
import zstandard
from msgspec import Struct

from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.projections.index.base import Index, decode_about
from wakeline.projections.index.logs import LogInfo
from wakeline.projections.turns import STEERING

Kind = Literal["prompt", "answer", "call", "result"]

_SPEAKERS = ("user", "agent-message", STEERING)
_ASCII = bytes(range(128))
_CHUNK_CHARS = 32_000
_MAX_TRIGRAMS = 64  # of a query; more would rule out little


class Passage(Struct, frozen=True, array_like=True, gc=False):
    seq: int
    time: int
    kind: Kind
    tool: str | None
    text: str
    part: int = 0  # of a call: its number among those of its reply, from 1


class Candidate(NamedTuple):
    path: str
    about: LogInfo
    chunks: list[int]  # in the log's order


_decode_passages = msgspec.json.Decoder(list[Passage]).decode


def folded(text: str) -> str:
    """Return the form in which texts are compared."""
    return unicodedata.normalize("NFC", text).casefold()


class TextIndex(Index):
    NAME = "search"
    SCHEMA = """
    CREATE TABLE chunks (id INTEGER PRIMARY KEY, log INTEGER, position INTEGER, digest BLOB);
    CREATE INDEX chunks_by_log ON chunks (log);
    CREATE TABLE bodies (id INTEGER PRIMARY KEY, body BLOB);
    CREATE VIRTUAL TABLE trigrams USING fts5(
        text, content='', detail=none, columnsize=0, tokenize='trigram case_sensitive 1'
    );
    """

    def candidates(self, needle: str) -> Iterator[Candidate]:
        """Return the logs that may hold a folded text, the newest first."""
        query = "SELECT log, id FROM chunks {} ORDER BY log, position"
        if match := _all_trigrams_of(needle):
            narrowed = "WHERE id IN (SELECT rowid FROM trigrams WHERE trigrams MATCH ?)"
            rows = self._db.execute(query.format(narrowed), (match,))
        else:
            rows = self._db.execute(query.format(""))
        chunks: dict[int, list[int]] = {}
        for log, chunk in rows:
            chunks.setdefault(log, []).append(chunk)
        logs = self._db.execute(
            "SELECT id, path, about FROM logs WHERE id IN (SELECT value FROM json_each(?))",
            (jsontext.as_text(list(chunks)),),
        )
        found = [(decode_about(about), path, log) for log, path, about in logs]
        found.sort(key=lambda row: row[0].updated, reverse=True)
        return (Candidate(os.fsdecode(path), about, chunks[log]) for about, path, log in found)

    def matches(self, chunk: int, needle: str) -> list[Passage]:
        """Return the passages of a chunk that hold a folded text."""
        body = self._body(chunk)
        if _surely_lacks(body, needle):
            return []
        return [passage for passage in _decode_passages(body) if needle in folded(passage.text)]

    @cached_property
    def _decompressor(self) -> zstandard.ZstdDecompressor:
        return zstandard.ZstdDecompressor()

    def _body(self, chunk: int) -> bytes:
        row = self._db.execute("SELECT body FROM bodies WHERE id = ?", (chunk,)).fetchone()
        return self._decompressor.decompress(row[0] if row else b"")

    def _put(self, log: int, events: Iterator[v.Event]) -> None:
        """Store a log's chunks. If the log only grew, every old chunk but the last is kept."""
        rows = self._db.execute("SELECT position, digest, id FROM chunks WHERE log = ?", (log,))
        old = {(position, digest): chunk for position, digest, chunk in rows}
        for position, passages in enumerate(_chunks(passages_of(events))):
            body = jsontext.encode(passages)
            digest = sha256(body).digest()[:16]
            if old.pop((position, digest), None) is None:
                insert = "INSERT INTO chunks (log, position, digest) VALUES (?, ?, ?)"
                chunk = self._db.execute(insert, (log, position, digest)).lastrowid
                packed = zstandard.ZstdCompressor(write_checksum=True).compress(body)
                self._db.execute("INSERT INTO bodies VALUES (?, ?)", (chunk, packed))
                insert = "INSERT INTO trigrams (rowid, text) VALUES (?, ?)"
                self._db.execute(insert, (chunk, _indexed(passages)))
        for chunk in old.values():
            # To delete from a contentless FTS5 table, the original text must be given.
            forget = "INSERT INTO trigrams (trigrams, rowid, text) VALUES ('delete', ?, ?)"
            self._db.execute(forget, (chunk, _indexed(_decode_passages(self._body(chunk)))))
            self._db.execute("DELETE FROM bodies WHERE id = ?", (chunk,))
            self._db.execute("DELETE FROM chunks WHERE id = ?", (chunk,))


def _surely_lacks(body: bytes, needle: str) -> bool:
    """Rule a chunk out without parsing it.

    Most candidates have the trigrams but not the text, and for an ASCII needle their raw JSON shows
    that.
    """
    if not needle.isascii() or jsontext.encode(needle)[1:-1] in body.lower():
        return False
    others = "" if body.isascii() else body.translate(None, _ASCII).decode()
    return all(min(folded(letter)) > "\x7f" for letter in set(others))  # ß becomes ss


def _indexed(passages: list[Passage]) -> str:
    return _without_nul("\n".join([folded(passage.text) for passage in passages]))


def _without_nul(text: str) -> str:
    return text.replace("\0", " ")  # the tokenizer would stop there


def _all_trigrams_of(needle: str) -> str:
    """Return an FTS5 query for the needle's trigrams. It is empty if the needle is too short."""
    text, step = _without_nul(needle), len(needle) // _MAX_TRIGRAMS + 1
    trigrams = {text[start : start + 3] for start in range(0, len(text) - 2, step)}
    return " AND ".join('"{}"'.format(trigram.replace('"', '""')) for trigram in trigrams)


def _chunks(passages: Iterable[Passage]) -> Iterator[list[Passage]]:
    chunk: list[Passage] = []
    size = 0
    for passage in passages:
        chunk.append(passage)
        size += len(passage.text)
        if size >= _CHUNK_CHARS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def passages_of(events: Iterable[v.Event]) -> Iterator[Passage]:
    tools: dict[str, str] = {}  # by the id of a call that has no result yet
    git_nodes: set[str] = set()
    for event in events:
        said: list[tuple[Kind, str | None, str]] = []
        match data := event.data:
            case v.UserMessage() if data.source.kind in _SPEAKERS:
                said.append(("prompt", None, data.text))
            case v.Steered() | v.ApprovalDecided():
                said.append(("prompt", None, data.note or ""))
            case v.NodeStarted(type="git"):
                git_nodes.add(data.id)
            case v.NodeEnded() if data.id in git_nodes:  # Other nodes repeat a call or an answer.
                said.append(("result", "git", jsontext.as_text(data.output or "")))
            case v.AssistantMessage():
                said.append(("answer", None, data.message.text))
                for call in data.message.calls:
                    tools[call.id] = call.name
                    said.append(("call", call.name, _values_in(call.arguments)))
            case v.ToolCall() if data.call_id not in tools:  # The reply that made the call is lost.
                tools[data.call_id] = data.name
                said.append(("call", data.name, _values_in(data.arguments)))
            case v.ToolResult() if event.surface_op == "append":  # not a trimmed copy
                tool = tools.pop(data.message.tool_call_id or "", None)
                said.append(("result", tool, data.message.text))
        calls = 0
        for kind, tool, text in said:
            calls += kind == "call"
            if text:
                yield Passage(event.seq, event.time, kind, tool, jsontext.well_formed(text), calls)


def _values_in(arguments: str) -> str:
    """Return a call's argument values as text, without JSON's escapes, which nobody searches for.

    A list of strings is joined like a command line.
    """
    given = jsontext.as_object(arguments)
    if given is None:
        return arguments
    lines: list[str] = []
    pending: list[object] = [given]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            pending += reversed(value.values())
        elif not isinstance(value, list):
            lines.append(jsontext.as_text(value))
        elif all(isinstance(word, str) for word in value):
            lines.append(" ".join(value))
        else:
            pending += reversed(value)
    return "\n".join(lines)

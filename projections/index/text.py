"""An index of what was said and done, for finding any substring.

Passages are kept compressed, in chunks. FTS5 knows only which trigrams each chunk has, without
positions or text, which keeps it small. So it names candidates, and the caller checks them.
It is given each word of a chunk once, without punctuation, which leaves a fraction of the work.
"""

import os
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
import zstandard
from msgspec import Struct

from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.projections.index import reading
from wakeline.projections.index.base import Index, decode_about
from wakeline.projections.index.logs import LogInfo
from wakeline.projections.turns import STEERING

Kind = Literal["prompt", "answer", "call", "result"]

_SPEAKERS = ("user", "agent-message", STEERING)
_ASCII = bytes(range(128))
# This turns ASCII letters to lower case, and the ASCII that cannot be in a name into spaces.
_ONLY_WORDS = bytes(b if b > 127 or f"_{b:c}".isidentifier() else 32 for b in range(256)).lower()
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


class _Chunk(NamedTuple):
    key: bytes  # a digest of its position and its passages
    position: int
    body: bytes
    words: str


_decode_passages = msgspec.json.Decoder(list[Passage]).decode


def folded(text: str) -> str:
    """Return the form in which texts are compared."""
    return unicodedata.normalize("NFC", text).casefold()


class TextIndex(Index):
    NAME = "search"
    SCHEMA = """
    CREATE TABLE chunks (id INTEGER PRIMARY KEY, log INTEGER, position INTEGER, digest BLOB);
    CREATE INDEX chunks_by_log ON chunks (log, digest);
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

    @staticmethod
    def _read(path: Path, bookmark: bytes | None) -> Iterator[Any]:
        return reading.read(path, _Chunker, bookmark, "search")

    def _add(self, log: int, part: _Chunk) -> None:
        query = "SELECT 1 FROM chunks WHERE log = ? AND digest = ?"
        if not self._db.execute(query, (log, part.key)).fetchone():
            insert = "INSERT INTO chunks (log, position, digest) VALUES (?, ?, ?)"
            chunk = self._db.execute(insert, (log, part.position, part.key)).lastrowid
            self._db.execute("INSERT INTO bodies VALUES (?, ?)", (chunk, part.body))
            insert = "INSERT INTO trigrams (rowid, text) VALUES (?, ?)"
            self._db.execute(insert, (chunk, part.words))

    def _finish(self, log: int, rest: tuple[_Chunk | None, list[bytes]] | None) -> None:
        """If the log only grew, every old chunk but the last is kept."""
        last, keys = rest or (None, [])
        if last:
            self._add(log, last)
        old = dict(self._db.execute("SELECT digest, id FROM chunks WHERE log = ?", (log,)))
        for chunk in sorted(old[key] for key in old.keys() - keys):
            # To delete from a contentless FTS5 table, the original text must be given.
            forget = "INSERT INTO trigrams (trigrams, rowid, text) VALUES ('delete', ?, ?)"
            self._db.execute(forget, (chunk, _indexed(_decode_passages(self._body(chunk)))))
            self._db.execute("DELETE FROM bodies WHERE id = ?", (chunk,))
            self._db.execute("DELETE FROM chunks WHERE id = ?", (chunk,))


class _Chunker:
    def __init__(self) -> None:
        self._finder = _PassageFinder()
        self._keys: list[bytes] = []
        self._passages: list[Passage] = []
        self._size = 0

    def parts(self, events: Iterable[v.Event]) -> Iterator[_Chunk]:
        for passage in self._finder.passages(events):
            self._passages.append(passage)
            self._size += len(passage.text)
            if self._size >= _CHUNK_CHARS:
                yield self._cut()

    def rest(self) -> tuple[_Chunk | None, list[bytes]]:
        """Return the last chunk, and the keys of all."""
        return self._cut() if self._passages else None, self._keys

    def _cut(self) -> _Chunk:
        passages, self._passages, self._size = self._passages, [], 0
        body, position = jsontext.encode(passages), len(self._keys)
        self._keys.append(sha256(b"%d %b" % (position, body)).digest()[:16])
        packed = zstandard.ZstdCompressor(level=1, write_checksum=True).compress(body)
        return _Chunk(self._keys[-1], position, packed, _indexed(passages))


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
    """Two spaces part the words, so that no trigram depends on their order."""
    text = " ".join([unicodedata.normalize("NFC", passage.text) for passage in passages])
    words = set(text.encode().translate(_ONLY_WORDS).split())
    return (b" %b " % b"  ".join(words)).decode().casefold()


def _all_trigrams_of(needle: str) -> str:
    """Return an FTS5 query for the needle's trigrams. It is empty if the needle has none."""
    text, step = needle.encode().translate(_ONLY_WORDS).decode(), len(needle) // _MAX_TRIGRAMS + 1
    trigrams = {text[start : start + 3] for start in range(0, len(text) - 2, step)}
    return " AND ".join(f'"{trigram}"' for trigram in trigrams if trigram[1] != " ")


def passages_of(events: Iterable[v.Event]) -> Iterator[Passage]:
    return _PassageFinder().passages(events)


class _PassageFinder:
    def __init__(self) -> None:
        self._tools: dict[str, str] = {}  # by the id of a call that has no result yet
        self._git_nodes: set[str] = set()

    def passages(self, events: Iterable[v.Event]) -> Iterator[Passage]:
        tools, git_nodes = self._tools, self._git_nodes
        for event in events:
            said: list[tuple[Kind, str | None, str]] = []
            match data := event.data:
                case v.UserMessage() if data.source.kind in _SPEAKERS:
                    said.append(("prompt", None, data.text))
                case v.Steered() | v.ApprovalDecided():
                    said.append(("prompt", None, data.note or ""))
                case v.NodeStarted(type="git"):
                    git_nodes.add(data.id)
                case v.NodeEnded() if (
                    data.id in git_nodes
                ):  # Other nodes repeat a call or an answer.
                    said.append(("result", "git", jsontext.as_text(data.output or "")))
                case v.AssistantMessage():
                    said.append(("answer", None, data.message.text))
                    for call in data.message.calls:
                        tools[call.id] = call.name
                        said.append(("call", call.name, _values_in(call.arguments)))
                case v.ToolCall() if (
                    data.call_id not in tools
                ):  # The reply that made the call is lost.
                    tools[data.call_id] = data.name
                    said.append(("call", data.name, _values_in(data.arguments)))
                case v.ToolResult() if event.surface_op == "append":  # not a trimmed copy
                    tool = tools.pop(data.message.tool_call_id or "", None)
                    said.append(("result", tool, data.message.text))
            calls = 0
            for kind, tool, text in said:
                calls += kind == "call"
                if text:
                    yield Passage(
                        event.seq, event.time, kind, tool, jsontext.well_formed(text), calls
                    )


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

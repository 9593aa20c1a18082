"""Generates a Claude Code history of any size, with the mix of rows that real ones have.

A reply has a row for each block, and only its last row has the final count. A tool's result is
repeated in `toolUseResult`. A subagent's rows are in a file of its own, and again in its parent's
progress rows. Most sessions are small, and a few hold much of the data. Text comes from Python's
standard library.
"""

import base64
import os
import random
import sysconfig
import time
import uuid
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

Row = dict[str, Any]

MODELS = ("claude-sonnet-4-5-20250929", "claude-opus-4-5-20251101", "claude-haiku-4-5-20251001")
_LARGEST = 40e6
_DAYS = 60
_WINDOW = 160_000  # tokens, after which the conversation is compacted


def write_history(home: Path, megabytes: float) -> None:
    seeded, left = random.Random(megabytes), megabytes * 1e6
    while left > 0:
        size = min(seeded.lognormvariate(12.6, 1.7), _LARGEST, left)  # The median is 300 kB.
        began = time.time() - seeded.uniform(1, _DAYS) * 86400
        cwd = f"/home/dev/project-{seeded.randrange(12)}"
        folder = home / ".claude" / "projects" / cwd.replace("/", "-")
        session = _Transcript(seeded, folder, cwd, began)
        while session.size < size:
            session.turn()
        left -= session.save()


@cache
def _library() -> str:
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("**/*.py"))
    skipped = {"site-packages", "test", "encodings"}
    return "".join(f.read_text(errors="replace") for f in files if not skipped & set(f.parts))


class _Transcript:
    def __init__(
        self,
        seeded: random.Random,
        folder: Path,
        cwd: str,
        began: float,
        parent: "_Transcript | None" = None,
    ) -> None:
        self._random, self._cwd, self._time, self._parent = seeded, cwd, began, parent
        self._session: str = parent._session if parent else self._uuid()
        self._agent = f"a{seeded.getrandbits(64):016x}"
        name = f"{self._session}/subagents/agent-{self._agent}" if parent else self._session
        self._path = folder / f"{name}.jsonl"
        self._model = MODELS[2] if parent else seeded.choice(MODELS[:2])
        self._lines: list[bytes] = []
        self._last: str | None = None
        self._context = 15_000
        self.size = 0  # with its subagents

    def turn(self) -> None:
        if not self._parent:
            snapshot = {"messageId": self._uuid(), "trackedFileBackups": {}}
            self._write({"type": "file-history-snapshot", "snapshot": snapshot})
        if self._context > _WINDOW:
            self._context = 20_000
            self._row("system", subtype="compact_boundary", content="Conversation compacted")
            self._user(self._text(8000), isCompactSummary=True)
        self._time += self._random.uniform(10, 200)
        self._user(self._text(200))
        for _ in range(min(int(self._random.expovariate(1 / 8)), 25)):
            self._step()
        self._reply([{"type": "text", "text": self._text(900)}], "end_turn")

    def save(self) -> int:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.write_bytes(b"".join(self._lines))
        os.utime(self._path, (self._time, self._time))
        return self.size

    def _step(self) -> None:
        blocks: list[Row] = []
        if self._random.random() < 0.4:
            signature = base64.b64encode(self._random.randbytes(600)).decode()
            blocks.append({"type": "thinking", "thinking": self._text(600), "signature": signature})
        if self._random.random() < 0.5:
            blocks.append({"type": "text", "text": self._text(150)})
        weights = (35, 35, 20, 0 if self._parent else 2)
        count = self._random.choice((1, 1, 1, 2, 3))
        names = self._random.choices(("Read", "Bash", "Edit", "Task"), weights, k=count)
        calls = [self._call(name) for name in names]
        self._reply(blocks + calls, "tool_use")
        for call in calls:
            text, outcome = self._run(call)
            result = {"tool_use_id": call["id"], "type": "tool_result", "content": text}
            self._user([result], toolUseResult=outcome)
            self._context += len(text) // 8

    def _call(self, name: str) -> Row:
        path = f"{self._cwd}/src/module_{self._random.randrange(200)}.py"
        given = {
            "Read": {"file_path": path},
            "Bash": {"command": f"python -m pytest {path}", "description": self._text(30)},
            "Edit": {"file_path": path, "old_string": self._text(300)},
            "Task": {"description": self._text(30), "prompt": self._text(600)},
        }[name]
        given |= {"new_string": self._text(400)} if name == "Edit" else {}
        return {"type": "tool_use", "id": self._id("toolu"), "name": name, "input": given}

    def _run(self, call: Row) -> tuple[str, Row]:
        """Return what the model is told, and the `toolUseResult`."""
        given, name = call["input"], call["name"]
        if name == "Read":
            code = self._text(6000)
            text = "\n".join([f"{n:6}→{line}" for n, line in enumerate(code.split("\n"), 1)])
            return text, {"type": "text", "file": {"filePath": given["file_path"], "content": code}}
        if name == "Edit":
            outcome = {
                "filePath": given["file_path"],
                "oldString": given["old_string"],
                "newString": given["new_string"],
                "originalFile": self._text(10_000),
            }
            return f"The file {given['file_path']} has been updated.", outcome
        if name == "Bash":
            text = self._text(1500)
            for seconds in range(self._random.choice((0, 0, 1, 3))):
                data = {"type": "bash_progress", "output": text[:200], "elapsedTime": seconds}
                self._row("progress", data=data, parentToolUseID=call["id"])
            return text, {"stdout": text, "stderr": "", "interrupted": False}
        child = _Transcript(self._random, self._path.parent, self._cwd, self._time, self)
        child.turn()
        self.size += child.save()
        self._time = child._time
        for row in map(msgspec.json.decode, child._lines):
            if row["type"] != "progress":
                kept = ("type", "message", "uuid", "timestamp", "requestId")
                nested = {key: row[key] for key in kept if key in row}
                data = {"type": "agent_progress", "agentId": child._agent, "message": nested}
                self._row("progress", data=data, parentToolUseID=call["id"])
        text = self._text(2000)
        return text, {"status": "completed", "agentId": child._agent, "content": text}

    def _reply(self, blocks: list[Row], stop_reason: str) -> None:
        written, output = self._random.randrange(200, 3000), self._random.randrange(40, 900)
        usage = {
            "input_tokens": self._random.randrange(1, 12),
            "cache_creation_input_tokens": written,
            "cache_read_input_tokens": min(self._context, 190_000),
            "cache_creation": {
                "ephemeral_5m_input_tokens": written if self._parent else 0,
                "ephemeral_1h_input_tokens": 0 if self._parent else written,
            },
            "service_tier": "standard",
        }
        reply = {"model": self._model, "id": self._id("msg"), "type": "message"}
        request = self._id("req")
        # Readers differ on the day of a reply that spans midnight, so none does, in UTC.
        self._time += 60 if self._time % 86400 > 86400 - 60 else 0
        for block in blocks:
            is_last = block is blocks[-1]
            message = reply | {
                "role": "assistant",
                "content": [block],
                "stop_reason": stop_reason if is_last else None,
                "stop_sequence": None,
                "usage": usage | {"output_tokens": output if is_last else 8},
            }
            self._row("assistant", message=message, requestId=request)
        self._context += output

    def _user(self, content: str | list[Row], **more: object) -> None:
        self._row("user", message={"role": "user", "content": content}, **more)

    def _row(self, kind: str, **fields: object) -> None:
        self._time += self._random.uniform(0.01, 3)
        when = datetime.fromtimestamp(self._time, UTC).isoformat(timespec="milliseconds")
        row = {
            "parentUuid": self._last,
            "isSidechain": self._parent is not None,
            "userType": "external",
            "cwd": self._cwd,
            "sessionId": self._session,
            "version": "2.1.30",
            "gitBranch": "main",
            **({"agentId": self._agent} if self._parent else {}),
            "type": kind,
            **fields,
            "uuid": (own := self._uuid()),
            "timestamp": when.replace("+00:00", "Z"),
        }
        self._last = self._last if kind == "progress" else own
        self._write(row)

    def _write(self, row: Row) -> None:
        self._lines.append(msgspec.json.encode(row) + b"\n")
        self.size += len(self._lines[-1])

    def _text(self, mean: int) -> str:
        length = 10 + min(int(self._random.expovariate(1 / mean)), 60_000)
        start = self._random.randrange(len(_library()) - length)
        return _library()[start : start + length]

    def _id(self, prefix: str) -> str:
        return f"{prefix}_01{self._random.getrandbits(88):022x}"

    def _uuid(self) -> str:
        return str(uuid.UUID(int=self._random.getrandbits(128), version=4))

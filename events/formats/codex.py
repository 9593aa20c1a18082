"""Converts Codex's rollout files.

The conversation is in the `response_item` rows. The `event_msg` rows repeat most of it.
"""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.events.formats import converter, counts
from wakeline.events.formats.converter import Row, TranscriptConverter, content_of, string, text_of
from wakeline.events.formats.transcript import Format, Transcript, home, rows_of
from wakeline.events.messages import Block, Call, Reasoning, Source

_INJECTED = ("<environment_context", "<user_instructions", "# AGENTS.md", "<turn_aborted")


def header_of(rows: Iterable[Row], path: Path) -> v.Header | None:
    for row in rows:
        began, meta = converter.milliseconds(row.get("timestamp")), row.get("payload")
        if row.get("type") == "session_meta" and isinstance(meta, dict):
            try:
                parent = meta["source"]["subagent"]["thread_spawn"]["parent_thread_id"]
            except (KeyError, TypeError):
                parent = None
            return converter.header(meta.get("id", path.stem), began, meta.get("cwd"), parent)
        # The first line of the file is lost.
        if row.get("type") == "response_item" and isinstance(meta, dict):
            return converter.header(path.stem[-36:], began, None)
    return None


class Codex(TranscriptConverter):
    FORMAT = "codex"

    def __init__(self, header: v.Header) -> None:
        super().__init__(header)
        self._provider, self._model = "openai", "unknown"
        self._marks_turns = self._records_usage = False  # Older versions of Codex do neither.
        self._total: object = None
        self._diffs: dict[str, str] = {}  # since the last result

    def convert(self, row: Row) -> None:
        self.time = converter.milliseconds(row.get("timestamp")) or self.time
        payload = row["payload"]
        match row["type"]:
            case "response_item":
                self._item(row, payload)
            case "event_msg":
                self._event_msg(row, payload)
            case "token_usage_record":
                self._records_usage = True
                self.add_usage(counts.of_codex(payload["usage"], self.bad_counts))
                self.flush_reply()
            case "session_meta":
                self._provider = string(payload.get("model_provider") or self._provider)
            case "turn_context":
                self._model = string(payload["model"])
            case "compacted" if payload.get("message"):
                # Codex keeps the prompts beside its summary, which need not repeat them.
                kept = filter(_is_typed, payload.get("replacement_history") or ())
                texts = [text_of(content_of(item["content"])) for item in kept]
                summary = string(payload["message"])
                self.summarize(None, "\n\n".join([*(t for t in texts if t != summary), summary]))
            case "world_state":
                self.keep(row, v.CONTEXT)
            case _:
                self.keep(row)

    def _item(self, row: Row, item: Row) -> None:
        match item["type"], item.get("role"):
            case "message", "assistant":
                self._add_blocks(*content_of(item["content"]))
            case "message", "user":
                self._user(item)
            case "reasoning", _:
                parts = [*(item.get("summary") or ()), *(item.get("content") or ())]
                self._add_blocks(Reasoning(text_of(content_of(parts))))
            case "function_call", _:
                self._call(item, item["name"], string(item["arguments"]))
            case "custom_tool_call", _:
                self._call(item, item["name"], jsontext.as_text({"input": item["input"]}))
            case "local_shell_call", _:
                self._call(item, "shell", jsontext.as_text(item["action"]))
            case "function_call_output" | "custom_tool_call_output", _:
                meta, self._diffs = {"changes": self._diffs} if self._diffs else None, {}
                self.result(item["call_id"], content_of(item["output"]), False, meta)
            case _, "developer" | "system":
                self.keep(row, v.CONTEXT)
            case _:
                self.keep(row)

    def _user(self, item: Row) -> None:
        content, typed = content_of(item["content"]), _is_typed(item)
        if typed and not (self._marks_turns and self.in_turn):
            self.start_turn()
        self.add_message(item.get("id"), content, Source("user" if typed else "context"))

    def _event_msg(self, row: Row, payload: Row) -> None:
        match payload["type"]:
            case "task_started":
                self._marks_turns = True
                self.start_turn()
            case "task_complete" if payload.get("error"):
                self.fail(payload["error"]["message"])
            case "task_complete":
                self.end_turn(converter.COMPLETED)
            case "turn_aborted":
                self.end_turn(converter.ABORTED)
            case "token_count":
                self._count(payload.get("info"))
            case "item_completed":
                item = payload["item"]
                if item["type"] == "FileChange" and item["status"] == "completed":
                    for name, change in item["changes"].items():
                        self._diffs[name] = string(change.get("unified_diff", ""))
            case "user_message" | "agent_message" | "agent_reasoning" | "thread_settings_applied":
                pass
            case _:
                self.keep(row)

    def _count(self, info: Row | None) -> None:
        """Record usage. Codex repeats unchanged totals, so only a change means a new request."""
        if info and not self._records_usage and info["total_token_usage"] != self._total:
            self._total = info["total_token_usage"]
            self.add_usage(counts.of_codex(info["last_token_usage"], self.bad_counts))

    def _call(self, item: Row, name: object, arguments: str) -> None:
        self._add_blocks(Call(string(item["call_id"]), string(name), arguments))

    def _add_blocks(self, *blocks: Block) -> None:
        reply = self.reply_for(None, None, v.Route(self._provider, self._model))
        reply.blocks += blocks
        reply.ends_turn = False if self._marks_turns else None


def _is_typed(item: Row) -> bool:
    if item.get("role") != "user":
        return False
    passed = item.get("internal_chat_message_metadata_passthrough") or {}
    if kinds := passed.get("content_item_kinds"):
        return "user.text" in kinds
    return not text_of(content_of(item["content"])).startswith(_INJECTED)


def _homes() -> list[Path]:
    return [home("CODEX_HOME", "~/.codex") / name for name in ("sessions", "archived_sessions")]


def _recognise(file: BinaryIO, path: Path, live: bool) -> Transcript | None:
    header = header_of(islice(rows_of(path), 10), path)
    return Transcript(path, Codex(header)) if header else None


FORMAT = Format(Codex.FORMAT, "Codex", _homes, _recognise)

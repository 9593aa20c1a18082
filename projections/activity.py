"""What a session did, in counts and last words. A fork's inherited prefix is not counted."""

from collections import defaultdict
from typing import ClassVar

import msgspec
from msgspec import Struct

from wakeline.events import vocabulary as v
from wakeline.events.messages import Call, Message
from wakeline.projections.runs import is_question_of_a_run

_TITLE_CHARS = 80
FILE_WRITERS = (
    *("write", "edit"),
    *("Write", "Edit", "MultiEdit"),  # Claude Code's
    *("write_file", "replace"),  # Gemini CLI's
    *("create", "str_replace_editor"),  # Copilot CLI's
)


class ToolUse(Struct, gc=False):
    calls: int = 0
    errors: int = 0


class _Target(Struct):
    file_path: str = ""
    filePath: str = ""  # as opencode has it
    path: str = ""  # as pi and Copilot CLI have it
    command: str = ""  # `str_replace_editor` can also just view a file


def written_path(call: Call) -> str | None:
    """The file that a call of `write` or `edit` names, as it names it."""
    if call.name not in FILE_WRITERS:
        return None
    try:
        target = msgspec.json.decode(call.arguments, type=_Target)
    except (ValueError, RecursionError):
        return None
    named = target.file_path or target.filePath or target.path
    return named if named and target.command != "view" else None


def patched(result: v.ToolResult) -> dict[str, str]:
    """The diffs of a Codex patch, by file."""
    changes = result.meta.get("changes") if type(result.meta) is dict else None
    return {k: d for k, d in changes.items() if type(d) is str} if type(changes) is dict else {}


class Activity:
    READS: ClassVar[tuple[type[v.Payload], ...]] = (
        v.StepStart,
        v.AssistantMessage,
        v.ToolResult,
        v.HookResult,
        v.TurnStart,
        v.RequestHeader,
        v.Title,
        v.UserMessage,
        v.WorkerEnded,
        v.Snapshot,
        v.EndSeed,
    )

    def __init__(self) -> None:
        self.title: str | None = None
        self.first_prompt: str | None = None  # its start
        self.settings: v.RequestSettings | None = None  # of the latest request
        self._reply: Message | None = None
        self._reply_id: str | None = None
        self._open: dict[str, Call] = {}
        self._reset()

    def apply(self, event: v.Event) -> None:
        data = event.data
        if type(data) is v.StepStart:
            self.steps += 1
        elif type(data) is v.AssistantMessage:
            reply_id = data.usage.reply_id if data.usage else None
            if reply_id and reply_id == self._reply_id:  # A result fell between its rows.
                self.steps -= 1
            self._reply, self._reply_id, self._open = data.message, reply_id, {}
            for block in data.message.content:
                if type(block) is Call:
                    self._open[block.id] = block
                    self.tools[block.name].calls += 1
        elif type(data) is v.ToolResult:
            if event.surface_op == "append":  # not a trimmed copy
                self._result(data.message)
                if type(data.meta) is dict and data.meta.get("hosted") is True:
                    # The provider ran this call within its reply, which may also be the answer.
                    self._open.pop(data.message.tool_call_id or "", None)
                if diffs := patched(data):
                    self.files |= dict.fromkeys(diffs)
        elif isinstance(data, v.UserMessage):
            if data.source.kind == v.REWIND:
                self._reply = None
            if self.first_prompt is None and data.source.kind == "user":
                self.first_prompt = " ".join(data.text[: 10 * _TITLE_CHARS].split())[:_TITLE_CHARS]
        elif isinstance(data, v.TurnStart):
            self.turns += 1
            self._reply = None
        elif isinstance(data, v.RequestHeader):
            self.settings = data.header
        elif isinstance(data, v.HookResult):
            if data.arguments and (call := self._open.get(data.subject or "")):
                self._open[call.id] = Call(call.id, call.name, data.arguments)
        elif isinstance(data, v.Title):
            self.title = data.title
        elif isinstance(data, v.WorkerEnded):
            self.workspace_files |= dict.fromkeys(data.files)
        elif isinstance(data, v.Snapshot) and data.by == "call":
            self.workspace_files |= dict.fromkeys(change.path for change in data.files)
            self.has_snapshots = True
        elif isinstance(data, v.EndSeed) and data.inherited:
            self._reset()

    @property
    def answer(self) -> str | None:
        """What the model said last in the last turn, unless it was on its way to a tool."""
        return self._reply.text if self._reply and not self._open else None

    def _result(self, message: Message) -> None:
        call = self._open.get(message.tool_call_id or "")
        if is_question_of_a_run(message.tool_call_id):
            return  # A person's no is an answer, and not a failure.
        if message.is_error:
            self.tools[call.name if call else "unknown"].errors += 1
        elif call and call.name in FILE_WRITERS and (path := written_path(call)):
            self.files[path] = None

    def _reset(self) -> None:
        self.turns = self.steps = 0
        self.has_snapshots = False
        self.tools: defaultdict[str, ToolUse] = defaultdict(ToolUse)
        self.files: dict[str, None] = {}  # that the file tools changed, in order
        self.workspace_files: dict[str, None] = {}  # of snapshots and workers, from its root
        self._reply = None

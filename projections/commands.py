"""The prompts that may name a slash command, and the commands whose text is still due."""

from typing import ClassVar

from msgspec import Struct, field

from wakeline.events import vocabulary as v
from wakeline.events.messages import Message
from wakeline.projections.interruption import Interruption


class OpenCommand(Struct):
    run: v.CommandRun
    seqs: list[int] = field(default_factory=list)  # of the message with its calls, and the results
    results: dict[str | None, str] = field(default_factory=dict)  # by call id


class OpenCommands:
    READS: ClassVar[tuple[type[v.Payload], ...]] = (
        v.UserMessage,
        v.AssistantMessage,
        v.ToolResult,
        v.CommandRun,
        v.CommandDone,
        v.TurnEnd,
        v.EndSeed,
    )

    def __init__(self, interruption: Interruption) -> None:
        self.prompts: dict[str, str] = {}  # unanswered ones that start with a slash, by id
        self.open: dict[str, OpenCommand] = {}  # by the command's id
        self._interruption = interruption
        self._calling: OpenCommand | None = None

    def apply(self, event: v.Event) -> None:
        data = event.data
        if type(data) is v.ToolResult:
            if self._calling and event.surface_op == "append":
                self._calling.seqs.append(event.seq)
                self._calling.results[data.message.tool_call_id] = data.message.text
        elif type(data) is v.AssistantMessage:
            self._calling = self.open.get(data.message.source.command_id or "")
            if self._calling:
                self._calling.seqs.append(event.seq)
            else:  # The model has answered, as it may have in dsh.
                self.prompts.clear()
                self.open.clear()
        elif type(data) is v.UserMessage:
            is_live = data.source.kind == "user" and data.id not in self._interruption.unread
            if is_live and data.text.startswith("/"):
                self.prompts[data.id] = data.text
            self.open.pop(data.source.command_id or "", None)
        elif type(data) is v.CommandRun and data.prompt_id:
            self.prompts.pop(data.prompt_id, None)
            self.open[data.command_id] = OpenCommand(data)
        elif type(data) is v.CommandDone:
            self.open.pop(data.command_id, None)
        elif _abandons_work(data):
            self.prompts.clear()
            self.open = {id_: command for id_, command in self.open.items() if command.seqs}

    def owns(self, message: Message) -> bool:
        """Whether the next message makes a command's calls, or answers one."""
        return bool(self._calling if message.role == "tool" else message.source.command_id)


def _abandons_work(data: v.Payload) -> bool:
    """After an interruption, and in a fork, a shell line that has not begun never runs."""
    if isinstance(data, v.TurnEnd):
        return data.reason.kind == "aborted"
    return isinstance(data, v.EndSeed) and data.inherited

"""A converter for agents that edit their conversation by naming the entries that stay in it.

That covers a rewind, a compaction that keeps recent messages, and a return to an earlier branch.
"""

from abc import ABC
from collections.abc import Sequence
from dataclasses import dataclass, field

from wakeline.events import vocabulary as v
from wakeline.events.formats import converter
from wakeline.events.formats.converter import TranscriptConverter
from wakeline.events.messages import Block, Call, Source, Text

_LEFT_OUT = "[The agent took messages out of the conversation here.]"


@dataclass
class _Group:
    """Entries that stay or go together, such as a reply and its results, with their events."""

    entries: list[str]
    seqs: list[int] = field(default_factory=list)


class EditingConverter(TranscriptConverter, ABC):
    """Call `begin` before adding an entry's messages. A reply must be flushed within its entry."""

    def __init__(self, header: v.Header) -> None:
        super().__init__(header)
        self._groups: list[_Group] = []
        self._texts: dict[str, str] = {}  # of every entry that the model can see
        self._summaries: set[str] = set()
        self._is_inheriting = header.is_seeded
        self._failure: tuple[object, object] | None = None

    def add(self, data: v.Payload, time: int | None = None, over: list[int] | None = None) -> None:
        super().add(data, time, over)
        if isinstance(data, v.SURFACE_PAYLOADS) and not over and self._groups:
            self._groups[-1].seqs.append(self._seq - 1)

    def finish(self, may_grow: bool) -> list[v.Event]:
        if not may_grow:
            self._settle()
            self.end_inheritance()
        return super().finish(may_grow)

    def start_turn(self) -> None:
        self._settle()
        super().start_turn()

    def begin(self, entry: str, text: str, *, is_reply: bool = False) -> None:
        """Start an entry. `text` stands for it if it comes back after it has been taken out."""
        self.mark()
        self._failure = None if is_reply else self._failure
        self._texts[entry] = text
        self._groups.append(_Group([entry]))

    def attach(self, entry: str, text: str) -> None:
        """Start an entry that belongs to the last one, as a result does to its call."""
        self._texts[entry] = text
        self._groups = self._groups or [_Group([])]
        self._groups[-1].entries.append(entry)

    def define(self, entry: str, text: str, *, is_summary: bool = False) -> None:
        """Make an entry known that enters the conversation only through `keep_only`."""
        self._texts[entry] = text
        if is_summary:
            self._summaries.add(entry)

    @property
    def entries(self) -> list[str]:
        return [entry for group in self._groups for entry in group.entries]

    def keep_only(self, entries: Sequence[str], *, ends_turn: bool = False) -> None:
        """Make these entries the conversation. The others stay paid for.

        One that comes back does so as text, so that its turn and calls are not counted again.
        """
        wanted = [entry for entry in entries if entry in self._texts]
        if wanted == self.entries:
            return
        self.mark()
        if ends_turn:
            self._settle()
            self.end_turn(converter.COMPLETED if self._has_answered else converter.ABORTED)
        places = {entry: place for place, entry in enumerate(wanted)}
        old, self._groups = self._groups, []
        done, gone = 0, list[int]()
        for group in old:
            start = places.get(group.entries[0], -1) if group.entries else done
            end = start + len(group.entries)
            # What is inserted before a group needs an event whose place it can take.
            if start >= done and wanted[start:end] == group.entries and (gone or start == done):
                self._replace(gone, wanted[done:start])
                self._groups.append(group)
                done, gone = end, []
            else:
                gone += group.seqs
        self._replace(gone, wanted[done:])

    def fail_unless_retried(self, message: object, status: object = None) -> None:
        """Note a failed request. It ends the turn, unless a reply follows in the same turn."""
        self._failure = message, status

    def end_inheritance(self) -> None:
        """Mark all that came so far as a fork's copy, which counts only in its source."""
        if self._is_inheriting:
            self._is_inheriting = False
            self._settle()
            self.end_turn(converter.INTERRUPTED)
            self.add(v.EndSeed(inherited=True))

    def _settle(self) -> None:
        """End the turn, if the last thing in it was a failure or an answer."""
        failure, self._failure = self._failure, None
        if failure:
            self.fail(*failure)
        elif self._has_answered:
            self.end_turn(converter.COMPLETED)

    def _replace(self, seqs: list[int], entries: list[str]) -> None:
        if not (seqs or entries):
            return
        text = "\n\n".join(self._texts[entry] for entry in entries) or _LEFT_OUT
        kind = "summary" if self._summaries.intersection(entries) else "context"
        source = Source(kind if entries else v.REWIND)
        message = v.UserMessage(self._id(None), "user", (Text(text),), source)
        super().add(message, over=seqs)
        self._groups.append(_Group(entries, [self._seq - 1]))


def retold(blocks: Sequence[Block]) -> str:
    """Return a reply as text, for `begin`."""
    lines = [
        block.text if isinstance(block, Text) else f"[called {block.name} {block.arguments}]"
        for block in blocks
        if isinstance(block, Text | Call)
    ]
    return "Assistant: " + "\n".join(lines)

"""The prompts that began a session's turns. These are the points that it can be rewound to."""

from pathlib import Path
from typing import NamedTuple

from wakeline.events import vocabulary as v
from wakeline.events.reader import Reader
from wakeline.events.store import Store


class Prompt(NamedTuple):
    id: str
    text: str
    before: int  # the seq of the last event before its turn
    source: Path | None = None  # the log that it was inherited from, if it was


def prompts(log: Path) -> list[Prompt]:
    """Return the prompts, the oldest first, also those that a compaction has summed up."""
    found: list[Prompt] = []
    before = None
    for event in Reader(log, live=True):
        match data := event.data if isinstance(event, v.Event) else None:
            case v.TurnStart() if isinstance(event, v.Event):
                before = event.seq - 1
            case v.UserMessage() if data.source.kind == "user" and before is not None:
                found.append(Prompt(data.id, data.text, before))
                before = None
            case v.StepEnd():
                before = None
            case v.Forked():
                source = Store.around(log).log_of(data.source) or Path(data.source_path)
                found = [prompt._replace(source=source) for prompt in found]
    return found

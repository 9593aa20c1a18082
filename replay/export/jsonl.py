"""Exports JSON lines: each session's summary and then its events, parents before children."""

from collections.abc import Iterator
from typing import Any

from wakeline.events.frames import Damage
from wakeline.replay.export.document import Document
from wakeline.replay.export.text import json_text


def lines(document: Document) -> Iterator[str]:
    for row in _rows(document):
        yield json_text(row) + "\n"


def _rows(document: Document) -> Iterator[dict[str, Any]]:
    for summary in document.summaries:
        shown = document.shown(summary)
        yield {"type": "export/session", "data": shown, "session": shown.id}
        for record in document.records(summary):
            if isinstance(record, Damage):
                yield {"type": "export/damage", "data": record, "session": shown.id}
            else:
                yield record.as_dict() | {"session": shown.id}

"""Chooses the title of a Claude Code session, whatever the order of the rows that offer one."""

from collections.abc import Container

from wakeline.events.formats.converter import Row

# Each type of row has its text in this field. An earlier type wins over a later one.
TITLE_ROWS = {"custom-title": "customTitle", "ai-title": "aiTitle", "summary": "summary"}


class Titles:
    def __init__(self) -> None:
        self._offered = dict.fromkeys(TITLE_ROWS, "")
        self._awaited: dict[str, str] = {}  # summaries, by the row that they describe
        self._title = ""

    def after(self, row: Row, seen: Container[str]) -> str | None:
        """Return the title if this row changes it. `seen` has the ids of the file's rows so far."""
        kind, uuid, leaf = row.get("type"), row.get("uuid"), row.get("leafUuid")
        if kind in TITLE_ROWS and isinstance(text := row.get(TITLE_ROWS[kind]), str):
            if kind == "summary" and isinstance(leaf, str) and leaf not in seen:
                self._awaited[leaf] = text.strip()  # It may describe another file's conversation.
            else:
                self._offered[kind] = text.strip()
        elif isinstance(uuid, str) and uuid in self._awaited:
            self._offered["summary"] = self._awaited.pop(uuid)
        else:
            return None
        before, self._title = self._title, next(filter(None, self._offered.values()), "")
        return self._title if self._title != before else None

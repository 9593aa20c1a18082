"""Keeps the list of skills on the surface in step with the skills on the disk."""

from wakeline.events import vocabulary as v
from wakeline.events.messages import Source
from wakeline.runtime.library.library import Library
from wakeline.runtime.session.log import Session
from wakeline.tools.builtin.skill import CATALOG

_BUDGET = 24_000  # characters, for all the descriptions
_SHORTEST = 80


class SkillCatalog:
    def __init__(self, session: Session, library: Library) -> None:
        self._session, self._library = session, library

    def update(self, has_tool: bool) -> None:
        """The disk is looked at once a turn. The list returns after a compaction."""
        session = self._session
        last = session.state.surface.latest(CATALOG)
        if session.position.step == 1:
            self._tell_of_problems(self._library.refresh().problems)
        elif last:
            return
        skills = self._library.skills if has_tool else {}
        room = max(_BUDGET // max(len(skills), 1), _SHORTEST)
        entries = [{"name": n, "description": skills[n].description[:room]} for n in sorted(skills)]
        if entries != ((last and last.source.entries) or []):
            source = Source(CATALOG, form="catalog", entries=entries, update=last is not None)
            session.append(v.UserMessage.of(_text(entries, last is not None), source))

    def _tell_of_problems(self, problems: list[str]) -> None:
        if self._session.state.family.origin is None:  # The root has told of a child's.
            for problem in problems:
                self._session.notify_once(problem)


def _text(entries: list[dict[str, str]], is_update: bool) -> str:
    if not entries:
        return "The skills that were listed earlier are gone."
    start = "This list of skills replaces the earlier one." if is_update else "You have skills."
    rows = (f"- {entry['name']}: {entry['description']}" for entry in entries)
    return "\n".join([f"{start} When a task fits one, load it with `skill` first.", *rows])

"""Finds notes by their words."""

from collections.abc import Sequence

from wakeline.tools.builtin.memory.notes import Note
from wakeline.tools.system import ranking


def matching(notes: Sequence[Note], query: str) -> list[Note]:
    """Return the matching notes, best first."""
    scores = ranking.scores([f"{note.heading} {note.text}" for note in notes], query)
    return [notes[index] for index in ranking.best_first(scores)]

"""Puts a run's review into the chat, and tells which review a reply is about."""

import re

from msgspec import structs

from wakeline.projections.approvals import Question
from wakeline.replay.review import Review
from wakeline.runtime.workflows.review import rows_of
from wakeline.server.telegram import texts

_HEADING = re.compile(r"Review (q-[0-9a-f]+):")
_ROOM = 3600  # UTF-16 units; a message also needs room for a label and for masks
_HOW = "To have it changed, reply to this message with your note."
BUTTONS = ({"approve": "Approve", "deny": "Decline"},)


def heading(question_id: str, words: str) -> str:
    """Each message of a review begins with its id, since a reply brings back only the text."""
    return f"Review {question_id}: {words}"


def asked_in(text: str) -> str | None:
    """The heading may follow the label of an earlier conversation."""
    found = (_HEADING.match(line) for line in text.split("\n")[:2])
    return next((match[1] for match in found if match), None)


def message(asked: Question, review: Review) -> tuple[str, str | None]:
    """Return the text, and the whole review as a document if the text cannot hold it."""
    first, last = heading(asked.id, review.question), _HOW if review.can_revise else ""
    whole = "\n".join(rows_of(review))
    if _units(text := f"{first}\n\n{whole}\n\n{last}") <= _ROOM:
        return text.rstrip(), None
    # The results come before the tasks' reports, which may be cut off.
    brief = [*rows_of(structs.replace(review, diff="", reports=[])), *review.reports]
    text = texts.clipped("\n".join([first, "", *brief]), _ROOM // 2)
    return f"{text}\n\nThe whole diff is in the file above. {last}".rstrip(), whole + "\n"


def _units(text: str) -> int:
    return len(text.encode("utf-16-le", "replace")) // 2

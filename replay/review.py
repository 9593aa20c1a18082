"""Finds the review that belongs to an open question."""

from pathlib import Path

import msgspec

from wakeline.projections.approvals import Question
from wakeline.runtime.workflows import review
from wakeline.runtime.workflows.review import Review as Review
from wakeline.tools.builtin import nodes


def review_of(log: Path, question: Question) -> Review | None:
    """`log` is that of the session that asks. Returns None for any other kind of question."""
    if not question.is_review:
        return None
    try:
        return review.load(log, msgspec.convert(question.arguments, nodes.Question))
    except msgspec.ValidationError:
        return None

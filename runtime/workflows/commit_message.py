"""Chooses the message of a run's commit."""

import re
import textwrap

from wakeline.projections.runs import Run
from wakeline.runtime.config.workflows import Node

LABEL = "Commit message:"  # It is for a task that cannot call `finish`.
_SUBJECT = 72


def for_node(run: Run, node: Node) -> str:
    """The git node's own message comes first, then the latest task's, and then the request."""
    assert run.started is not None
    proposed = [ended.commit_message for ended in run.ended if ended.commit_message]
    return _laid_out(node.message or (proposed[-1] if proposed else run.started.request))


def in_answer(words: str) -> str | None:
    found = re.search(rf"(?ims)^[*_# ]*{LABEL}[*_]*(.*)", words)
    return (re.sub(r"(?m)^```\w*$", "", found[1]).strip().strip("`") or None) if found else None


def _laid_out(text: str) -> str:
    """A first line that is too long for a subject is shortened, and goes whole into the body."""
    text = "".join(char if char.isprintable() or char == "\n" else " " for char in text).strip()
    subject, _, body = text.partition("\n")
    if len(subject) > _SUBJECT:
        sentence = re.split(r"(?<=\w\w)[.!?] ", subject[: _SUBJECT + 2])[0]
        is_whole = len(sentence) <= _SUBJECT
        subject, body = (
            sentence if is_whole else textwrap.wrap(sentence, _SUBJECT - 1)[0] + "…",
            text,
        )
    return f"{subject.strip()}\n\n{body.strip()}".strip()

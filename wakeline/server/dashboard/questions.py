"""Prepares an open question for the person who has to decide it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wakeline.events import jsontext
from wakeline.projections.approvals import Question
from wakeline.projections.summary import Summary
from wakeline.replay.export.text import escape_controls
from wakeline.replay.labels import project_offer
from wakeline.runtime.calls import answers
from wakeline.tools.builtin.asking import Item
from wakeline.tools.contract import ToolError
from wakeline.tools.registry import TOOLS
from wakeline.tools.system.files import Files

_PREVIEWED = ("command", "question", "context")  # arguments that need no name beside them


class Card(NamedTuple):
    question: Question
    asker: Summary
    preview: str  # the command, or the diff against the files as they are now
    is_diff: bool
    arguments: list[tuple[str, str]]  # all that the preview does not spell out
    plan: str | None = None  # Markdown
    asks: Sequence[Item] = ()  # the questions of `ask_user_question`

    @property
    def path(self) -> str | None:
        """The file that the call is about."""
        given = dict(self.arguments)
        return given.get("file_path") or given.get("path")

    @property
    def project_offer(self) -> str | None:
        prefixes = self.question.prefixes
        return escape_controls(project_offer(prefixes)) if prefixes else None


def cards(family: Iterable[Summary]) -> list[Card]:
    """Return the cards in order of session start, so none moves while it is being read."""
    return [
        _card(question, summary)
        for summary in sorted(family, key=lambda summary: summary.created_at)
        for question in summary.questions
        if question.session == summary.id
    ]


def _card(question: Question, asker: Summary) -> Card:
    if question.is_review:  # Its body is fetched apart, since a card is sent at every refresh.
        return Card(question, asker, "", False, [])
    plan, items = answers.plan_of(question), answers.items_of(question)
    if plan or items:
        return Card(question, asker, "", False, [], plan and escape_controls(plan), items)
    given, tool, preview = question.arguments, TOOLS.get(question.tool), ""
    if tool and tool.preview and asker.cwd:
        with suppress(ToolError, OSError, ValueError):
            preview = tool.preview(tool.parse(jsontext.as_text(given)), Files(Path(asker.cwd)))
    named = given.items() if isinstance(given, dict) else [("arguments", given)]
    is_diff = tool is not None and tool.group == "write"
    # Colour codes are escaped here and not dropped, since one could hide a part of a command.
    arguments = [
        (escape_controls(name), escape_controls(jsontext.as_text(value, 2)))
        for name, value in named
        if is_diff or not (name in _PREVIEWED and f"\n{value}\n" in f"\n{preview}\n")
    ]
    return Card(question, asker, escape_controls(preview), is_diff, arguments)

"""Reads a person's choices, and checks that an answer fits its question before it is logged."""

import re
from collections.abc import Iterator, Sequence

import msgspec

from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError
from wakeline.projections.approvals import Question
from wakeline.runtime.calls.approvals import Answer
from wakeline.tools.builtin.asking import Item, Questionnaire

_NUMBERS = re.compile(r"([0-9]{1,9}(?:[ ,]+[0-9]{1,9})*)?\s*(?::(?:\s+|$)(.*))?", re.DOTALL)


def items_of(question: Question) -> list[Item]:
    """Return what `ask_user_question` asks. Any other question, or a damaged one, has no items."""
    if question.kind != "question":
        return []
    try:
        return msgspec.convert(question.arguments, Questionnaire, strict=False).questions
    except msgspec.ValidationError:
        return []


def plan_of(question: Question) -> str | None:
    given = question.arguments if isinstance(question.arguments, dict) else {}
    return str(given["plan"]) if question.kind == "plan" and "plan" in given else None


def spelt_out(item: Item) -> Iterator[str]:
    """Yield the question and then each option, with the number that `read_choice` takes."""
    topic = f"{item.header}: " if item.header else ""
    yield topic + item.question + (" (choose any)" if item.multi_select and item.options else "")
    for number, option in enumerate(item.options or (), 1):
        meaning = f": {option.description}" if option.description else ""
        yield f"{number}. {option.label}{meaning}"


def read_choice(item: Item, text: str) -> v.Choice:
    """Read numbers (`1,3`), with a remark (`2: but later`), a label, or free text. `-` skips."""
    text, labels = text.strip(), item.labels
    if text == "-":
        return v.Choice(item.id, ())
    if labels and (match := _NUMBERS.fullmatch(text)):
        numbers = sorted({int(number) for number in re.findall(r"\d+", match[1] or "")})
        if all(1 <= number <= len(labels) for number in numbers):
            choice = v.Choice(item.id, tuple(labels[n - 1] for n in numbers), match[2] or None)
            _check_choice(item, choice)
            return choice
        if text not in labels:
            raise UsageError(
                f"choose from 1 to {len(labels)}, or write `: {text}` as your own words"
            )
    if text in labels:
        return v.Choice(item.id, (text,))
    return v.Choice(item.id, (), text or None)


def read_choices(question: Question, texts: Sequence[str]) -> tuple[v.Choice, ...]:
    """`texts` has one answer for each item, in order."""
    items = items_of(question)
    if not items:
        raise UsageError(f"{question.id} takes a yes or a no, and no answers")
    if len(texts) != len(items):
        raise UsageError(
            f"{question.id} takes one answer for each question, in order: "
            f"{len(items)}, not {len(texts)}"
        )
    return tuple(map(read_choice, items, texts))


def check(question: Question, answer: Answer) -> None:
    """Raises `UsageError`, so that the question stays open for a better answer."""
    items = {item.id: item for item in items_of(question)}
    if not answer.allow and (answer.answers or answer.for_project):
        raise UsageError("a denial takes only a note")
    if answer.for_project and not question.prefixes:
        raise UsageError(f"{question.id} offers no command prefix to allow in the project")
    if answer.for_session and question.kind:
        raise UsageError(f"a {question.kind} is answered each time, and never for the session")
    if answer.answers and not items:
        raise UsageError(f"{question.id} takes a yes or a no, and no answers")
    if len({choice.id for choice in answer.answers}) < len(answer.answers):
        raise UsageError("two answers have the same id")
    for choice in answer.answers:
        if choice.id not in items:
            raise UsageError(f"there is no question {choice.id!r}; it asks {_listed(list(items))}")
        _check_choice(items[choice.id], choice)
    if items and answer.allow and not any(one.selected or one.custom for one in answer.answers):
        raise UsageError(
            f"{question.id} needs an answer: choose an option or write your own (on the command "
            "line, with --answer), or deny it"
        )


def _check_choice(item: Item, choice: v.Choice) -> None:
    if unknown := [label for label in choice.selected if label not in item.labels]:
        raise UsageError(f"{item.id!r} has no option {unknown[0]!r}; it has {_listed(item.labels)}")
    if len(set(choice.selected)) < len(choice.selected):
        raise UsageError(f"an option of {item.id!r} is chosen twice")
    if len(choice.selected) > 1 and not item.multi_select:
        raise UsageError(f"{item.id!r} takes only one option")


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names)) or "none"

"""Asks the person at the terminal to approve a call or a plan, or to answer the model."""

import asyncio
import os
import sys
import termios
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from wakeline.cli import terminal
from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError
from wakeline.projections.approvals import Question
from wakeline.replay.labels import project_offer
from wakeline.runtime.calls import answers
from wakeline.runtime.calls.approvals import Answer, person
from wakeline.tools.builtin.asking import Item

_YES, _NO = ("y", "yes"), ("n", "no")

# Shows a prompt and reads the answer. None means that nobody answers here.
ReadLine = Callable[[str], Awaitable[str | None]]


async def read_line(prompt: str) -> str | None:
    """The read can be cancelled, since the answer may arrive through the mailbox."""
    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # Text that was typed ahead is not an answer.
    terminal.write(sys.stderr, prompt, "bold")
    loop, ready, line = asyncio.get_running_loop(), asyncio.Event(), b""
    loop.add_reader(sys.stdin, ready.set)
    try:
        await ready.wait()
        with suppress(OSError):  # the terminal is gone
            line = os.read(sys.stdin.fileno(), 4096)
    finally:
        loop.remove_reader(sys.stdin)
        if not line:
            terminal.note("")
    return line.decode(errors="replace") or None


async def ask(question: v.ApprovalAsked, preview: str, read: ReadLine = read_line) -> Answer | None:
    """Return None if the person leaves the question for the inbox."""
    terminal.bell()
    opened = Question.of(question, "", None)
    if items := answers.items_of(opened):
        return await _ask_items(items, read)
    if (plan := answers.plan_of(opened)) is not None:
        return await _ask_about_plan(plan, read)
    if opened.is_review:
        return await _ask_about_review(preview, bool(opened.arguments.get("can_revise")), read)
    return await _ask_about_call(question, preview, read)


async def _ask_about_call(question: v.ApprovalAsked, preview: str, read: ReadLine) -> Answer | None:
    terminal.note(f"{question.tool_name} needs approval ({question.reason})", "yellow")
    is_diff = preview.startswith("@@")
    for row in preview.split("\n"):
        terminal.note(f"  │ {row}", terminal.diff_style(row) if is_diff else "bold")
    terminal.note("  [y] yes   [a] always for this call in this session", "dim")
    if question.prefixes:
        terminal.note(f"  [p] {project_offer(question.prefixes)}", "dim")
    terminal.note("  [n] no, or n and a note for the model", "dim")
    prompt = "Allow? [y/a/p/n] " if question.prefixes else "Allow? [y/a/n] "
    while (line := await read(prompt)) is not None:
        word, note = _split(line)
        if word in _NO:
            return Answer(False, person("terminal"), note)
        if word in (*_YES, "a", "always") and not note:
            return Answer(True, person("terminal"), for_session=word not in _YES)
        if word in ("p", "project") and question.prefixes and not note:
            return Answer(True, person("terminal"), for_project=True)
        if word:
            terminal.note("  answer with one of the letters; only n takes a note", "red")
    return None


async def _ask_about_plan(plan: str, read: ReadLine) -> Answer | None:
    from wakeline.cli.views.questions import plan_rows

    terminal.note("The plan needs your approval", "yellow")
    for row in plan_rows(plan, indent=4):
        for text, style in [("  │ " if row else "  │", None), *row]:
            terminal.write(sys.stderr, text, style)
        terminal.note("")
    terminal.note("  [y] yes, carry it out   [n] no, keep planning", "dim")
    terminal.note("  or write what should change", "dim")
    return await _read_verdict("Approve the plan? ", read)


async def _ask_about_review(text: str, can_revise: bool, read: ReadLine) -> Answer | None:
    """The last row of the text is the question."""
    *rows, question = text.split("\n")
    for row in rows:
        terminal.write(sys.stderr, row, terminal.review_style(row))  # A diff must not be wrapped.
        terminal.note("")
    keys = "  [y] yes   [n] no"
    terminal.note(
        f"{keys}   or write what should change" if can_revise else f"{keys}, or n and a note", "dim"
    )
    return await _read_verdict(f"{question} [y/n] ", read, takes_feedback=can_revise)


async def _read_verdict(prompt: str, read: ReadLine, takes_feedback: bool = True) -> Answer | None:
    """A yes with further words is asked about, so that "yes, but" never approves by accident."""
    while (line := await read(prompt)) is not None:
        word, note = _split(line)
        if not takes_feedback:
            if word in (*_YES, *_NO):
                return Answer(word in _YES, person("terminal"), note)
            continue
        if word in _YES and note:
            choice = await read("[a]pprove it as it is, or [s]end that as feedback? ")
            if choice is None:
                return None
            note = None if _split(choice)[0] in ("a", "approve") else note
        if word in _YES and not note:
            return Answer(True, person("terminal"))
        if word == "n" or (word in _NO and not note):
            return Answer(False, person("terminal"), note)
        if word:
            return Answer(False, person("terminal"), line.strip())
    return None


async def _ask_items(items: Sequence[Item], read: ReadLine) -> Answer | None:
    from wakeline.cli.views.questions import item_rows

    choices = []
    for number, item in enumerate(items, 1):
        for row, style in item_rows(item, f"({number}/{len(items)}) " if items[1:] else ""):
            terminal.note(row, style)
        numbers = "numbers such as 1,2" if item.multi_select else "a number"
        terminal.note(
            f"  {f'{numbers}, ' if item.options else ''}your own words, or - to skip", "dim"
        )
        if (choice := await _read_choice(item, read)) is None:
            return None
        choices.append(choice)
    if not any(choice.selected or choice.custom for choice in choices):
        return Answer(False, person("terminal"))
    return Answer(True, person("terminal"), answers=tuple(choices))


async def _read_choice(item: Item, read: ReadLine) -> v.Choice | None:
    while (line := await read("Answer: ")) is not None:
        if line.strip():
            try:
                return answers.read_choice(item, line)
            except UsageError as error:
                terminal.note(f"  {error}", "red")
    return None


def _split(line: str) -> tuple[str, str | None]:
    word, *note = line.split(maxsplit=1) or [""]
    return word.lower().rstrip(",:"), "".join(note).strip() or None

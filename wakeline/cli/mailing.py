"""Sends answers, messages and cancellations, and reports what the log says came of them."""

import asyncio
from pathlib import Path

from wakeline.cli import foreground, terminal
from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError
from wakeline.events.lock import is_locked
from wakeline.events.mailbox import Mail
from wakeline.events.messages import Source
from wakeline.events.store import Store
from wakeline.projections import catalog
from wakeline.runtime.calls.approvals import Answer, person
from wakeline.runtime.host import control
from wakeline.runtime.setup.resolve import Options
from wakeline.runtime.workflows import steering


def answer(
    root: Path | None, reference: str, given: Answer, *, resume: bool, trust: bool, as_json: bool
) -> int:
    log, question = control.answer(Store.given(root), reference, given)
    terminal.note(f"{'approved' if given.allow else 'denied'} {question.id}")
    if question.lineage and not is_locked(log.parent):
        log = Store.around(log).log_of(question.root) or log
    if resume and not is_locked(log.parent):
        return foreground.attend(lambda host: host.resume(log, None), Options(trust=trust), as_json)
    return _report(log, as_json)


def message(root: Path | None, reference: str, text: str, as_json: bool) -> int:
    log = Store.given(root).find(reference)
    if catalog.summary_of(log).kind == "run":
        raise UsageError("a run takes no message; `wakeline steer` reaches its task")
    control.send(
        log,
        Mail(message=v.UserMessage.of(foreground.read_prompt(text), Source("user", channel="cli"))),
    )
    terminal.note("the message is queued for the session's next step")
    return _report(log, as_json)


def steer(root: Path | None, reference: str, note: str, as_json: bool) -> int:
    log = Store.given(root).find(reference)
    asyncio.run(steering.steer(log, foreground.read_prompt(note), "cli"))
    terminal.note("the task at work has the note")
    return _report(log, as_json)


def cancel(root: Path | None, reference: str, as_json: bool) -> int:
    log = Store.given(root).find(reference)
    if not control.cancel(log, person("cli")):
        terminal.note("there is nothing to cancel")
    after = catalog.summary_of(log)
    terminal.note(f"{after.id} is {after.status}")
    if as_json:
        terminal.print_json(after)
    return 0


def _report(log: Path, as_json: bool) -> int:
    summary = catalog.summary_of(log)
    if summary.questions:
        terminal.note(f"still open: {', '.join(question.id for question in summary.questions)}")
    elif not is_locked(log.parent):
        terminal.note(f"go on with: wakeline resume {summary.id}", "dim")
    if as_json:
        terminal.print_json(summary)
    return 0

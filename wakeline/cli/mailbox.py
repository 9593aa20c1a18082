"""What the commands that write to a session's mailbox have in common."""

from collections.abc import Sequence
from pathlib import Path

from wakeline.cli import foreground, terminal
from wakeline.events.lock import is_locked
from wakeline.events.storage import remote_of
from wakeline.events.store import Store
from wakeline.projections import catalog
from wakeline.runtime.api import Resume
from wakeline.runtime.calls.approvals import Answer
from wakeline.runtime.host import control, parked
from wakeline.runtime.setup.options import Options


def answer(
    root: Path | None,
    reference: str,
    given: Answer,
    typed: Sequence[str] = (),
    *,
    resume: bool,
    trust: bool,
    as_json: bool,
) -> int:
    log, question = control.answer(Store.given(root), reference, given, typed=typed)
    terminal.note(
        f"{'answered' if typed else 'approved' if given.allow else 'denied'} {question.id}"
    )
    if remote_of(log) and resume:
        terminal.note(
            "a fleet worker continues the session, so --resume starts nothing here", "dim"
        )
    if _continues_elsewhere(log):
        return _report(log, as_json, has_host=True)
    if question.lineage and not is_locked(log.parent):
        log = Store.around(log).log_of(question.root) or log
    if resume and not is_locked(log.parent):
        return foreground.host(Resume(log), Options(trust=trust), as_json)
    return _report(log, as_json, has_host=is_locked(log.parent))


def report(log: Path, as_json: bool) -> int:
    return _report(log, as_json, has_host=_continues_elsewhere(log) or is_locked(log.parent))


def _continues_elsewhere(log: Path) -> bool:
    return remote_of(log) is not None or parked.continues_in_server(log)


def _report(log: Path, as_json: bool, *, has_host: bool) -> int:
    summary = catalog.summary_of(log)
    if summary.questions:
        terminal.note(f"still open: {', '.join(question.id for question in summary.questions)}")
    elif not has_host:
        terminal.note(f"continue with: wakeline resume {summary.id}", "dim")
    if as_json:
        terminal.print_json(summary)
    return 0

"""Runs a batch in the foreground of a command: its progress, its table and its exit code."""

import sys
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from wakeline.batch import plan
from wakeline.batch.executor import Batch, Executor, not_started
from wakeline.cli import foreground, terminal
from wakeline.cli.terminal import Line, one_line
from wakeline.cli.views.sessions import STATUS_STYLES, short_id
from wakeline.events.store import home
from wakeline.projections.summary import Summary
from wakeline.replay.labels import count, dollars, tree_cost
from wakeline.runtime.session.log import Watcher
from wakeline.runtime.workspace.worktrees import ROUTINE_NOTICES

# The first of these that some task has gives the exit code.
_EXIT_CODES = {
    "waiting": 3,
    **dict.fromkeys(("failed", "crashed", "damaged", "running"), 1),
    **dict.fromkeys(("paused", "queued"), 4),
    "cancelled": 130,
}
_FILES_SHOWN = 3


class Progress:
    """Prints a line when a task's status changes. On a terminal, the totals stay below these."""

    def __init__(self) -> None:
        self.summaries: dict[str, Summary] = {}  # by session, in the file's order
        self._is_live = sys.stderr.isatty() and not terminal.is_dumb()
        self._lock = threading.Lock()
        self._totals = ""
        self._said: set[str] = set()

    def begin(self, batch: Batch) -> None:
        for task in batch.tasks:
            tree = batch.stored.get(task.session)
            summary = tree.summary if tree else not_started(task)
            self.summaries[task.session] = replace(summary, task=task.id or "")
        self._show((_totals(list(self.summaries.values())), "dim"))

    def report(self, summary: Summary) -> None:
        old = self.summaries[summary.id]
        self.summaries[summary.id] = new = replace(summary, task=old.task)
        line: Line | None = None
        if new.status != old.status:
            why = f": {one_line(_why(new), 200)}" if _why(new) else ""
            line = (
                f"{new.task} ({short_id(new.id)}) {new.status}{why}",
                STATUS_STYLES.get(new.status),
            )
        if self._is_live and (line or new.known_usd != old.known_usd or not self._totals):
            self._totals = _totals(list(self.summaries.values()))
        self._show(line)

    def notice(self, text: str) -> None:
        """Many tasks meet the same trouble, so it is said once. Any thread can call this."""
        if text not in self._said:
            self._said.add(text)
            self._show((text, "yellow"))

    def end(self) -> None:
        self._totals = ""
        self._show(None)

    def _show(self, line: Line | None) -> None:
        with self._lock:
            if self._is_live:
                with suppress(OSError):
                    sys.stderr.write("\r\x1b[K")
            if line:
                terminal.note(*line)
            if self._is_live:
                terminal.write(sys.stderr, terminal.fit(self._totals), "bold")


class Notices(Watcher):
    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def on_notice(self, text: str) -> None:
        if not text.startswith(ROUTINE_NOTICES):
            self._progress.notice(text)


def run(
    path: Path,
    choices: plan.Choices,
    executor: Executor,
    progress: Progress,
    as_json: bool,
    root_flag: str = "",
) -> int:
    """Check the file, run its tasks, report on them, and return the exit code.

    `root_flag` is what another command needs to reach the tasks, if they are on a fleet.
    """
    with plan.exclusively(path, home()):
        try:
            batch, warnings = plan.prepare(path, choices, executor)
        except plan.BadFile as bad:
            for fault in bad.faults:
                terminal.error(fault)
            terminal.note("no task was started")
            return 2
        for warning in warnings:
            terminal.note(f"warning: {warning}", "yellow")
        progress.begin(batch)
        is_interrupted = False
        try:
            foreground.interruptibly(executor.run(batch, progress.report))
        except KeyboardInterrupt:
            is_interrupted = True
        finally:
            progress.end()
    summaries = list(progress.summaries.values())
    with suppress(terminal.ReaderGone):  # The exit code still has to tell how it went.
        if as_json:
            terminal.print_json(summaries)
        else:
            terminal.out_lines(_table(summaries, bool(root_flag)))
    terminal.note(_totals(summaries), "bold")
    statuses = {summary.status for summary in summaries}
    if "waiting" in statuses:
        inbox = f"wakeline inbox{root_flag}"
        terminal.note(f"`{inbox}` shows the questions; answer them and run this again", "dim")
    code = next((code for status, code in _EXIT_CODES.items() if status in statuses), 0)
    if is_interrupted and code:
        again = "without --fresh " if choices.fresh else ""
        if root_flag:
            terminal.note(
                f"the work continues in the fleet; run this again {again}to follow it, or stop a "
                f"task with: wakeline cancel SESSION{root_flag}",
                "yellow",
            )
        else:
            terminal.note(f"the batch stopped; run this again {again}to continue", "dim")
        return 130
    return code


def _totals(summaries: Sequence[Summary]) -> str:
    statuses = Counter[str](summary.status for summary in summaries)
    parts = (f"{statuses[name]:,} {name}" for name in ("completed", *_EXIT_CODES) if statuses[name])
    cost = dollars(sum(summary.known_usd for summary in summaries))
    is_partial = any(summary.tree_cost_usd is None for summary in summaries)
    unknown = " + unknown" if is_partial else ""
    return f"{count(len(summaries), 'task')}: {', '.join(parts)}; {cost}{unknown}"


def _why(summary: Summary) -> str:
    asked = (f"{question.tool} needs an answer ({question.id})" for question in summary.questions)
    return next(asked, summary.detail or "")


def _table(summaries: Sequence[Summary], is_on_fleet: bool) -> Iterator[Line]:
    rows = [("TASK", "SESSION", "STATUS", "COST", "CHANGED FILES")]
    for s in summaries:
        more = len(s.files_changed) - _FILES_SHOWN
        files = ", ".join(one_line(name, 40) for name in s.files_changed[:_FILES_SHOWN])
        files += f" and {more:,} more" if more > 0 else ""
        session = short_id(s.id) if s.path or is_on_fleet else "-"  # The id can cancel it there.
        rows.append((one_line(str(s.task), 60), session, s.status, tree_cost(s, "?"), files or "-"))
    header, *lines = map(str.rstrip, terminal.columns(rows, "<<<><"))
    yield header, "bold"
    for line, summary in zip(lines, summaries, strict=True):
        yield line, STATUS_STYLES.get(summary.status)
        if why := _why(summary):
            yield f"    {one_line(why, 200)}", "dim"

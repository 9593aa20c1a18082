"""Prints the results of `changes` and `blame`."""

from collections.abc import Iterator, Sequence

from wakeline.cli import terminal
from wakeline.cli.terminal import Line, one_line
from wakeline.cli.views.sessions import short_id
from wakeline.replay import blame
from wakeline.replay.changes import Changes
from wakeline.replay.labels import count, printable_name

DOUBT = "changed while an agent's command ran, so any edits that you made then are included"


def show_changes(found: Changes, stat: bool) -> None:
    rows = found.diff.split("\n")[:-1]
    terminal.out_lines(_stat(found) if stat else ((r, terminal.diff_style(r)) for r in rows))
    if not found.files:
        terminal.note("no file was changed", "dim")
    if doubtful := sum(not file.certain for file in found.files):
        terminal.note(f"* {DOUBT}" if stat else f"{count(doubtful, 'file')} {DOUBT}", "dim")
    if found.undone_turns:
        terminal.note(f"undone: turn {', '.join(map(str, found.undone_turns))}", "dim")


def report_gaps(gaps: Sequence[str]) -> int:
    for gap in gaps:
        terminal.error(f"{gap}, so changes may be missing")
    return int(bool(gaps))


def _stat(found: Changes) -> Iterator[Line]:
    several = len({file.workspace for file in found.files}) > 1
    rows = [(file.status, f"+{file.added}", f"-{file.removed}") for file in found.files]
    for start, file in zip(terminal.columns(rows, "<>>") if rows else (), found.files, strict=True):
        name = printable_name(f"{file.workspace}/{file.path}" if several else file.path)
        why = f" ({file.not_shown})" if file.not_shown else ""
        yield f"{start}  {name}{'' if file.certain else ' *'}{why}", None
    if rows:
        added, removed = (sum(f.added for f in found.files), sum(f.removed for f in found.files))
        yield f"{count(len(rows), 'file')} changed, +{added} -{removed}", "bold"


def show_blame(found: blame.Blame) -> None:
    """Each line names its call. The calls' models and prompts follow the file."""
    calls = {(line.session, line.seq): line for line in found.lines if line.session}
    width = max(map(len, map(_call, calls.values())), default=0)
    digits = len(str(len(found.lines)))
    terminal.out_lines(
        (
            f"{_call(line):{width}} {line.line:{digits}}  {line.text}",
            None if line.session else "dim",
        )
        for line in found.lines
    )
    for line in calls.values():
        facts = f"turn {line.turn}, step {line.step}, {line.tool}, {line.model or 'no model'}"
        facts += f", inferred from its {line.format} history" if line.inferred else ""
        terminal.out(f"\n{_call(line):{width}} {one_line(facts, 200)}", "bold")
        terminal.out(f"{'':{width}} > {one_line(line.prompt or '', 200)}")
    if not calls:
        terminal.note("no agent is known to have written any of these lines", "dim")
    if not all(line.certain or line.inferred for line in calls.values()):
        terminal.note(f"* {DOUBT}", "dim")
    if any(line.inferred for line in calls.values()):
        terminal.note("~ inferred: the line matches the text of an edit that was recorded", "dim")


def _call(line: blame.Line) -> str:
    if line.session is None:
        return ""
    doubt = "~" if line.inferred else "*"
    return f"{short_id(line.session)}:{line.seq}{'' if line.certain else doubt}"

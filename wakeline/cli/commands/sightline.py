"""`wakeline sightline`"""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wakeline.cli import completion, options, terminal


def sightline(
    folder: Annotated[
        Path | None,
        Argument(
            metavar="DIR",
            exists=True,
            file_okay=False,
            help="The folder to check. The default is the folder of --session, or else the "
            "current folder.",
        ),
    ] = None,
    session: Annotated[
        str | None,
        Option(
            "--session",
            metavar="SESSION",
            autocompletion=completion.sessions,
            help="Also show the files that this session actually loaded.",
        ),
    ] = None,
    check: Annotated[
        bool,
        Option(
            "--check",
            help="Exit with code 1 if the agents get different instructions, or if a file is "
            "truncated.",
        ),
    ] = False,
    agents: Annotated[
        list[str] | None,
        Option(
            metavar="NAMES",
            help="Show only these columns, separated by commas: session, codex, claude-code, "
            "opencode.",
        ),
    ] = None,
    root: options.Root = None,
    json: options.Json = False,
) -> int:
    """Show which instruction files each coding agent loads.

    Instruction files are files such as AGENTS.md and CLAUDE.md.
    """
    from wakeline.cli import lookup
    from wakeline.events.errors import UsageError
    from wakeline.projections import catalog
    from wakeline.tools.sightline import report, table
    from wakeline.tools.sightline.survey import survey

    given = [name.strip().lower() for names in agents or () for name in names.split(",")]
    wanted = {report.CLAUDE if name == "claude" else name for name in given}
    if unknown := wanted - set(report.AGENTS):
        raise UsageError(f"no agent `{unknown.pop()}`; choose from {', '.join(report.AGENTS)}")
    seen = None if session is None else catalog.provenance_of(lookup.for_reading(root, session))
    cwd = folder or (seen.cwd if seen else ".")
    if cwd is None:
        raise UsageError("the session's log does not record its folder; give one as DIR")
    env = {"HOME": str(Path.home()), **os.environ}
    found = survey(os.path.abspath(cwd), env, seen, agents=wanted or report.AGENTS)
    if wanted - found.surfaces.keys():
        raise UsageError("the column `session` needs --session, with a log of wakeline or dsh")
    if json:
        terminal.print_json(found)
    else:
        terminal.out(table.render(found))
    faults = report.faults(found) if check else []
    for difference in report.scoped_rules(found):
        terminal.note(f"warning: {difference}", "yellow")
    for fault in faults:
        terminal.error(fault)
    return int(bool(faults))

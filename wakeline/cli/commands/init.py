"""`wakeline init`"""

from typing import Annotated

from typer import Option

from wakeline.cli import options, project, terminal


def init(
    accept: Annotated[
        bool, Option("--accept", help="Save the test and setup commands that wakeline detects.")
    ] = False,
    json: options.Json = False,
) -> int:
    """Create this project's settings in .wakeline/.

    The new files have explanatory comments, and are marked as trusted.
    """
    from wakeline.runtime.config.project import initialize
    from wakeline.runtime.config.proposal import propose, unreadable_files
    from wakeline.runtime.config.registries import hosts_for

    home, workspace = project.places()
    proposal = propose(workspace)
    files = list(map(str, initialize(home, workspace, proposal, accept)))
    if json:
        terminal.print_json({"files": files, "proposed": proposal.settings()})
    else:
        terminal.out_lines((f"wrote {name}", None) for name in files)
    for problem in unreadable_files(workspace):
        terminal.note(problem, "yellow")
    for line in proposal.lines().values():
        terminal.note(f"{'set' if accept else 'proposed'} {line}")
    if proposal.lines() and not accept:
        terminal.note("to use that, run `wakeline init --accept`")
    if not proposal.test_command:
        terminal.note(
            "no tests were recognised; for `fix` and `feature`, set `test_command` in config.yaml "
            "and run `wakeline trust`"
        )
    if hosts := hosts_for(workspace):
        terminal.note(
            f"to let installs reach {', '.join(hosts)} without a question, uncomment `network` in "
            "config.yaml and run `wakeline trust`"
        )
    return 0

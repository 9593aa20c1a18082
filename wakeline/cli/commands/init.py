"""`wakeline init`"""

from wakeline.cli import options, project, terminal


def init(json: options.Json = False) -> int:
    """Write a commented .wakeline/ for this project, and trust it."""
    from wakeline.runtime.config.project import initialize
    from wakeline.runtime.config.registries import hosts_for

    home, workspace = project.places()
    files = list(map(str, initialize(home, workspace)))
    if json:
        terminal.print_json({"files": files})
    else:
        terminal.out_lines((f"wrote {name}", None) for name in files)
    if hosts := hosts_for(workspace):
        terminal.note(
            f"to let installs reach {', '.join(hosts)} without a question, uncomment `network` in "
            "config.yaml and run `wakeline trust`"
        )
    return 0

"""What the commands that set up a project have in common."""

from pathlib import Path

from wakeline.cli import terminal


def places() -> tuple[Path, Path]:
    """Wakeline's home, and the workspace that holds the current folder."""
    from wakeline.events.store import home
    from wakeline.tools.system.files import workspace_of

    return home(), workspace_of(Path.cwd())


def list_files(verb: str, files: list[Path], as_json: bool) -> int:
    if as_json:
        terminal.print_json({"files": [str(path) for path in files]})
    else:
        terminal.out("\n".join(f"{verb} {path}" for path in files) or "no project files to trust")
    return 0

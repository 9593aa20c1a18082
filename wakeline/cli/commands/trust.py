"""`wakeline trust`"""

from wakeline.cli import options, project, terminal


def trust(json: options.Json = False) -> int:
    """Accept this project's config, MCP servers, hooks and rules as they are. Read them first."""
    from wakeline.runtime.config import descriptions
    from wakeline.runtime.config.project import pin

    files, sources = pin(*project.places())
    defined = {one.path: list(descriptions.of(one)) for one in sources if not one.inactive}
    for source in (source for source in sources if source.inactive):
        terminal.note(f"skipped {source.path} ({source.inactive})", "yellow")
    if json:
        listing = {str(path): rows for path, rows in defined.items()}
        terminal.print_json({"files": list(map(str, files)), "defines": listing})
        return 0
    for path in files:
        terminal.out(f"trusted {path}")
        terminal.out_lines((f"  {row}".replace("\n", r"\n"), None) for row in defined.get(path, ()))
    if not files:
        terminal.out("no project files to trust")
    return 0

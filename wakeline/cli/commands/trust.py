"""`wakeline trust`"""

from typing import Annotated

from typer import Option

from wakeline.cli import options, project, terminal


def trust(
    dry_run: Annotated[bool, Option("--dry-run", help="Only show what it would accept.")] = False,
    json: options.Json = False,
) -> int:
    """Accept this project's config, MCP servers, hooks and rules as they are. Read them first."""
    from wakeline.runtime.config import descriptions
    from wakeline.runtime.config.project import pin

    files, sources = pin(*project.places(), dry_run)
    defined = {one.path: list(descriptions.of(one)) for one in sources if not one.inactive}
    for source in (source for source in sources if source.inactive):
        terminal.note(f"skipped {source.path} ({source.inactive})", "yellow")
    if json:
        listing = {str(path): rows for path, rows in defined.items()}
        terminal.print_json({"files": list(map(str, files)), "defines": listing})
        return 0
    for path in files:
        terminal.out(f"{'would trust' if dry_run else 'trusted'} {path}")
        terminal.out_lines((f"  {row}".replace("\n", r"\n"), None) for row in defined.get(path, ()))
    if not files:
        terminal.out("no project files to trust")
    if any(source.servers for source in sources):
        terminal.note("an MCP server runs outside the sandbox, with your rights", "yellow")
    if defined and not dry_run:
        terminal.note("a session that is open gets this when it is resumed, or after /clear", "dim")
    return 0

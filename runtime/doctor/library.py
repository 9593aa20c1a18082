"""Lists the skills, commands and agents, and the files among them that are skipped."""

import os
from collections.abc import Iterator
from pathlib import Path

from wakeline.runtime.config.loader import Loaded
from wakeline.runtime.config.roles import DEFAULT_ROLE
from wakeline.runtime.config.sources import claude_folder
from wakeline.runtime.doctor.check import Check
from wakeline.runtime.library import templates
from wakeline.runtime.library.library import Library
from wakeline.runtime.library.privacy import Privacy
from wakeline.runtime.workspace.location import Workspace


def examine(loaded: Loaded, home: Path, workspace: Path) -> Iterator[Check]:
    place, config = Workspace(workspace, workspace, workspace, home, False), loaded.config
    protected = loaded.roles[DEFAULT_ROLE].permissions.protected
    found = Library(Privacy(place, loaded, protected)).contents
    prompts = found.prompts.values()
    if skills := [one.name for one in prompts if one.folder]:
        yield Check("skills", "ok", ", ".join(skills))
    if commands := [f"/{one.name}" for one in prompts if not one.folder]:
        yield Check("commands", "ok", ", ".join(commands))
    for agent in found.agents.values():
        if any(template.id == agent.name for template in config.templates):
            yield Check("agents", "ok", f"{agent.path} is unused: `templates` has its name")
            continue
        model = templates.configured_model(agent.model, config) or "its parent's model"
        idle = ", ".join(templates.without_effect(agent))
        yield Check(
            "agents", "ok", f"{agent.name}, on {model}" + (f", without {idle}" if idle else "")
        )
    for path, winner in found.overridden.items():
        yield Check("extensions", "ok", f"{path} is unused: {winner} has its name")
    for problem in found.problems:
        yield Check("extensions", "warning", problem)
    yield from _unread_instructions(home, workspace)


def _unread_instructions(home: Path, workspace: Path) -> Iterator[Check]:
    """Claude Code loads these, and wakeline only if they are imported."""
    folder = workspace / ".claude"
    importers = dict.fromkeys((folder / "CLAUDE.md", folder / "rules"), "AGENTS.md")
    importers[claude_folder() / "CLAUDE.md"] = str(home / "AGENTS.md")
    for path in filter(os.path.exists, importers):
        message = f"{path} is loaded only if an `@PATH` line in {importers[path]} imports it"
        yield Check("instructions", "ok", message)

"""Where skills, commands and agents are looked for, and what one look has found."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from wakeline.runtime.config.sources import claude_folder

if TYPE_CHECKING:
    from wakeline.runtime.library.entries import Agent, Prompt

# Skills come first, since a skill wins over a command of its name.
_PLACES = {
    "skills": (".wakeline", ".agents", ".claude"),
    "commands": (".wakeline", ".claude"),
    "agents": (".claude",),
}


class Folder(NamedTuple):
    path: Path
    is_projects: bool


class Contents(Struct):
    prompts: "dict[str, Prompt]" = {}  # skills and commands, by name
    agents: "dict[str, Agent]" = {}
    problems: list[str] = []
    overridden: dict[Path, Path] = {}  # the file that has taken the name of each


def folders(roots: Sequence[Path], wakeline_home: Path) -> Iterator[Folder]:
    """Yield the folders that exist. An earlier one wins, so the project's beat the user's."""
    own = {".wakeline": wakeline_home, ".agents": Path.home() / ".agents"}
    own[".claude"] = claude_folder()
    for kind, names in _PLACES.items():
        users = [own[name] / kind for name in names]
        projects = [root / name / kind for root in roots for name in names]
        for path in dict.fromkeys([*projects, *users]):
            if os.path.isdir(path):
                yield Folder(path, path not in users)

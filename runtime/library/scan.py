"""Reads the files in the folders of skills, commands and agents. A bad one is named and skipped."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from wakeline.runtime.library import document, entries
from wakeline.runtime.library.contents import Contents, Folder
from wakeline.runtime.library.document import Malformed
from wakeline.runtime.library.privacy import Privacy
from wakeline.tools.system.files import spelt

MOST_ENTRIES = 1000  # in one folder, with its subfolders


def add(found: Contents, folder: Folder, privacy: Privacy) -> None:
    """An entry that is there already keeps its name."""
    if folder.is_projects and not privacy.is_projects(_real(folder.path)):
        return _skip(found, folder.path, "it leads outside the workspace")
    try:
        paths = list(islice(_walk(folder, folder.path, privacy, set()), MOST_ENTRIES + 1))
    except OSError as error:
        return _skip(found, folder.path, f"{error.filename} cannot be listed: {error.strerror}")
    if len(paths) > MOST_ENTRIES:
        return _skip(found, folder.path, f"it has over {MOST_ENTRIES:,} entries")
    for path in filter(None, paths):
        try:
            _add_file(found, folder, path, privacy)
        except Malformed as error:
            _skip(found, path, str(error))
    return None


def _add_file(found: Contents, folder: Folder, path: Path, privacy: Privacy) -> None:
    real = _real(path)
    if why := privacy.refusal(path, folder.is_projects):
        raise Malformed(why)
    if folder.is_projects and not privacy.is_projects(_real(path.parent)):
        raise Malformed("its folder leads outside the workspace")
    if spelt(name := f"{real}{_real(path.parent)}") != name:
        raise Malformed("its path is not UTF-8")
    parsed = document.read(real)
    if folder.path.name == "agents":
        agent = entries.agent(path, parsed)
        first = found.agents.setdefault(agent.name, agent).path
    else:
        if folder.path.name == "skills":
            prompt = entries.skill(path, parsed)
        else:
            name = ":".join(path.relative_to(folder.path).with_suffix("").parts)
            prompt = entries.command(name, path, parsed)
        first = found.prompts.setdefault(prompt.name, prompt).path
    if _real(first) != real:
        found.overridden[path] = first


def _walk(folder: Folder, at: Path, privacy: Privacy, seen: set[Path]) -> Iterator[Path | None]:
    """Yield each file to read. Any other entry yields None, so that it counts towards the limit."""
    seen.add(_real(at))
    for path in (at / name for name in sorted(os.listdir(at)) if not name.startswith(".")):
        if folder.path.name == "skills":
            files = (path / name for name in ("SKILL.md", "skill.md", "Skill.md", "SKILL.MD"))
            yield next(filter(os.path.lexists, files), None)
        elif not os.path.isdir(path):
            yield path if path.suffix.lower() == ".md" else None
        elif folder.is_projects and not privacy.is_projects(_real(path)):
            yield path  # It is refused by name.
        elif _real(path) not in seen and len(path.parts) - len(folder.path.parts) < 20:
            yield None
            yield from _walk(folder, path, privacy, seen)


def _skip(found: Contents, path: Path, why: str) -> None:
    found.problems.append(f"skipped {spelt(str(path))}: {why}")


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))

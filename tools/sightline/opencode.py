"""Predicts what opencode loads.

It takes every file of the first name that it finds, nearest first, and then its `instructions`.
"""

import json
import re
from collections.abc import Iterator
from pathlib import PurePosixPath as Path
from typing import Any

from wcmatch import fnmatch

from wakeline.events import jsontext
from wakeline.tools.sightline.resolver import Resolver, strings

_NAMES = ("AGENTS.md", "CLAUDE.md", "CONTEXT.md")
_CONFIGS = ("opencode.json", "opencode.jsonc")


class Opencode(Resolver):
    name, version = "opencode", "1.19.5"

    def resolve(self) -> None:
        place = self.place
        home = place.folder("XDG_CONFIG_HOME", ".config") / "opencode"
        folders = place.upwards(next(filter(self._is_repository, place.upwards()), None))
        own = self._existing([home / "AGENTS.md", place.home / ".claude/CLAUDE.md"])[:1]
        # A folder of that name gives nothing, but still hides the later names.
        by_name = [[f / name for f in folders if self.kind(f / name)] for name in _NAMES]
        chosen, *passed = [found for found in by_name if found] or [[]]
        for path in (path for found in passed for path in self._existing(found)):
            if self.real(path) not in map(self.real, chosen):
                self.note("hidden", path, "is hidden by {}", chosen[0])
        for path in dict.fromkeys([*own, *chosen, *self._configured(home, folders)]):
            if (text := self.text(path)) and text.strip():
                self.add(path, text, "user" if path in own else None)

    def _existing(self, paths: list[Path]) -> list[Path]:
        return [path for path in paths if self.kind(path) == "file"]

    def _is_repository(self, folder: Path) -> bool:
        pointer = (self.text(folder / ".git") or ".git").removeprefix("gitdir:").strip()
        return self.kind(folder / pointer / "HEAD") == "file"

    def _configured(self, home: Path, folders: list[Path]) -> Iterator[Path]:
        places = [home, *reversed(folders), *(folder / ".opencode" for folder in folders)]
        for path in [home / "config.json", *(at / name for at in places for name in _CONFIGS)]:
            for pattern in strings(self.settings(path, _jsonc).get("instructions")):
                if pattern.startswith(("http://", "https://")):
                    self.note("remote", path, "names instructions at a URL, which are not shown")
                    continue
                wanted = self.place.home / pattern[2:] if pattern[:2] == "~/" else Path(pattern)
                for start in [Path("/")] if wanted.is_absolute() else folders:
                    yield from self._glob(start, wanted.parts[wanted.is_absolute() :])

    def _glob(self, at: Path, parts: tuple[str, ...]) -> Iterator[Path]:
        """Expand a glob. A folder is listed only where the pattern has a wildcard."""
        if not parts:
            yield from self._existing([at])
        elif parts[0] == "**":
            yield from self._glob(at, parts[1:] or ("*",))
            for entry in self.entries(at):
                if entry.name != ".git" and self.real(entry) == self.real(at) / entry.name:
                    yield from self._glob(entry, parts) if self.kind(entry) == "directory" else ()
        elif re.search(r"[*?\[{]", parts[0]):
            for entry in self.entries(at):
                if fnmatch.fnmatch(entry.name, parts[0], flags=fnmatch.BRACE | fnmatch.DOTMATCH):
                    yield from self._glob(entry, parts[1:])
        else:
            yield from self._glob(at.parent if parts[0] == ".." else at / parts[0], parts[1:])


def _jsonc(text: str) -> Any:
    return json.loads(jsontext.without_comments(text))

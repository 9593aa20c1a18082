"""Predicts what Codex loads: one file for each folder from the root down, within a byte budget."""

import tomllib
from pathlib import PurePosixPath as Path
from typing import Any

from wakeline.tools.sightline.resolver import Resolver, dig, raw, strings

_NAMES = ("AGENTS.override.md", "AGENTS.md")
_BUDGET = 32_768


class Codex(Resolver):
    name, version = "Codex", "0.177.3"

    def resolve(self) -> None:
        home = self.place.folder("CODEX_HOME", ".codex")
        for path in (home / name for name in _NAMES):
            if (text := self.text(path)) and text.strip():
                self.add(path, text, "user")
                break
        config = self.settings(home / "config.toml", tomllib.loads)
        folders = self._folders(strings(config.get("project_root_markers", [".git"])))
        trust = self._trust(config, folders)
        if trust == "untrusted":
            why = "is marked untrusted, so none of its files load"
            return self.note("untrusted", folders[0], why)
        for path in (folder / ".codex/config.toml" for folder in folders):
            if trust == "trusted":
                config |= self.settings(path, tomllib.loads)
            elif path.parent != home and self.kind(path):
                self.note("ignored-settings", path, "does not count until the project is trusted")
        return self._project(folders, config)

    def _folders(self, markers: list[str]) -> list[Path]:
        marked = (f for f in self.place.upwards() if any(self.kind(f / m) for m in markers))
        return self.place.upwards(next(marked, self.place.cwd))[::-1]

    def _trust(self, config: dict[str, Any], folders: list[Path]) -> object:
        places = (self.place.cwd, folders[0], self.main_checkout() or self.place.root)
        levels = (dig(config, "projects", str(place), "trust_level") for place in places)
        return next(filter(None, levels), None)

    def _project(self, folders: list[Path], config: dict[str, Any]) -> None:
        names = dict.fromkeys([*_NAMES, *strings(config.get("project_doc_fallback_filenames"))])
        budget = config.get("project_doc_max_bytes")
        left = budget = budget if isinstance(budget, int) else _BUDGET
        for folder in folders:
            found = [folder / name for name in names if self.kind(folder / name) == "file"]
            if not found:
                continue
            path, text = found[0], self.text(found[0]) or ""
            for other in found[1:]:
                self.note("hidden", other, "is hidden by {}", path)
            size = len(raw(text))
            if budget <= 0:
                self.note("switched-off", path, "does not load: project_doc_max_bytes is 0")
            elif text.strip():
                if size > left:
                    cut = f"is cut to {left} of its {size} bytes by the budget of {budget}"
                    self.note("cut", path, cut)
                if left:
                    self.add(path, text)
                left = max(left - size, 0)

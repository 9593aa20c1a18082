"""Predicts what Claude Code loads: each ancestor's files, rules and imports, or else AGENTS.md."""

import json
from collections.abc import Iterator
from pathlib import PurePosixPath as Path

from wcmatch import glob

from wakeline.tools.sightline import claude_markdown
from wakeline.tools.sightline.report import DEFERRED
from wakeline.tools.sightline.resolver import Place, Resolver, dig, strings

_MANAGED = Path("/etc/claude-code")
_SHARED, _LOCAL = ("CLAUDE.md", ".claude/CLAUDE.md"), "CLAUDE.local.md"
_FALLBACKS = ("AGENTS.md", ".claude/AGENTS.md")
_BOTH = ("pluginConfigs", "agents-md@builtin", "options", "instructionFiles")


class Claude(Resolver):
    name, version = "Claude Code", "2.1.358"

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self._seen: set[Path] = set()
        self._excludes: list[str] = []
        self._imports_from_outside = False

    def resolve(self) -> None:
        place = self.place
        home = place.folder("CLAUDE_CONFIG_DIR", ".claude")
        wants_both = self._read_settings(home)
        for folder, scope in ((_MANAGED, "managed"), (home, "user")):
            self._load(folder / "CLAUDE.md", scope)
            self._load_rules(folder / "rules", scope)
        folders, skipped = place.upwards()[::-1], self._main_checkouts_folders()
        names = {f: (_LOCAL,) if f in skipped else (*_SHARED, _LOCAL) for f in folders}
        own = [folder / name for folder in folders for name in names[folder]]
        hider = None if wants_both else next(filter(self._hides_agents_md, own), None)
        for folder in folders:
            shared = folder not in skipped
            if shared:
                for name in _SHARED:
                    self._load(folder / name)
                self._load_rules(folder / ".claude/rules", None)
            self._load(folder / _LOCAL)
            if shared and not hider:
                for name in _FALLBACKS:
                    self._load(folder / name)
        for path in (folder / name for folder in folders for name in _FALLBACKS):
            if hider and self.kind(path) == "file" and self.real(path) not in self._seen:
                self.note("hidden", path, "is hidden by {}", hider)

    def _read_settings(self, home: Path) -> bool:
        """Read the settings, and return whether AGENTS.md loads beside CLAUDE.md."""
        place = self.place
        user = self.settings(home / "settings.json", json.loads)
        self._excludes = strings(user.get("claudeMdExcludes"))
        local = (folder / ".claude/settings.local.json" for folder in (place.root, place.cwd))
        for path in (place.cwd / ".claude/settings.json", *local):
            project = self.settings(path, json.loads)
            self._excludes += strings(project.get("claudeMdExcludes"))
        beside = home if place.env.get("CLAUDE_CONFIG_DIR") else place.home
        state = self.settings(beside / ".claude.json", json.loads)
        key = str(self.main_checkout() or place.root)
        approved = dig(state, "projects", key, "hasClaudeMdExternalIncludesApproved")
        self._imports_from_outside = approved is True
        return bool(dig(user, *_BOTH) == "claude-md-and-agents-md")

    def _main_checkouts_folders(self) -> list[Path]:
        main = self.main_checkout()
        return [f for f in self.place.root.parents if main and f.is_relative_to(main)]

    def _hides_agents_md(self, path: Path) -> bool:
        # The user's own file has already been seen.
        if self.real(path) in self._seen or self._is_excluded(path):
            return False
        return claude_markdown.parse(self.text(path) or "").says_something

    def _is_excluded(self, path: Path) -> bool:
        flags = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE
        names = (str(path), str(path)[1:], str(self.real(path)))
        return any(glob.globmatch(n, self._excludes, flags=flags, limit=0) for n in names)

    def _load_rules(self, folder: Path, scope: str | None) -> None:
        for path in self._rules(folder, scope, set()):
            self._load(path, scope, is_rule=True)

    def _rules(self, folder: Path, scope: str | None, walked: set[Path]) -> Iterator[Path]:
        walked.add(self.real(folder))
        for path in self.entries(folder):
            real, kind = self.real(path), self.kind(path)
            if not (kind == "directory" or (kind and path.name.endswith(".md"))):
                continue
            if real != path and not self._may_reach(real, scope):
                self.note("dropped-link", path, "is skipped: it links out of the project")
            elif kind == "file":
                yield real
            elif real not in walked:
                yield from self._rules(real, scope, walked)

    def _may_reach(self, path: Path, scope: str | None) -> bool:
        return bool(scope) or self._imports_from_outside or path.is_relative_to(self.place.cwd)

    def _load(
        self, path: Path, scope: str | None = None, hops: int = 0, is_rule: bool = False
    ) -> None:
        if self.kind(path) != "file" or (real := self.real(path)) in self._seen:
            return None
        if self._is_excluded(path):
            return self.note("excluded", path, "is dropped by claudeMdExcludes")
        self._seen.add(real)
        text = self.text(path) or ""
        document = claude_markdown.parse(text)
        if is_rule and document.is_deferred:
            self.note("deferred", path, DEFERRED)
        elif document.says_something:
            self.add(path, text, scope)
        targets = (self._imported(name, real.parent) for name in document.imports)
        for target in filter(None, targets):
            if self.real(target) in self._seen:
                continue
            if hops == claude_markdown.MAX_HOPS:
                self.note("dropped-import", target, "is over 4 imports deep, from {}", path)
            elif not self._may_reach(self.real(target), scope):
                why = "is outside the working directory, so its import by {} is dropped"
                self.note("dropped-import", target, why, path)
            else:
                self._load(target, scope, hops + 1, is_rule)
        return None

    def _imported(self, name: str, folder: Path) -> Path | None:
        paths = claude_markdown.import_paths(name, folder, self.place.home)
        return next((path for path in paths if self.kind(path) == "file"), None)

"""Decides which files may be put before the model without a call, and so without the gate."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from wakeline.runtime.config.claude_rules import READ
from wakeline.runtime.config.loader import Loaded
from wakeline.runtime.policy.claude_matching import covers_path
from wakeline.runtime.policy.protection import Protection
from wakeline.runtime.workspace.location import Workspace
from wakeline.tools.system.files import is_under
from wakeline.tools.system.hidden import HiddenPaths
from wakeline.tools.system.sandbox import secrets
from wakeline.tools.system.secretfiles import SecretFiles


@dataclass(frozen=True)
class Privacy:
    place: Workspace
    loaded: Loaded
    protected: Sequence[str] = ()  # the globs of the session's role, and of its ancestors' roles

    @property
    def roots(self) -> list[Path]:
        """A worktree or a rerun's copy lacks the files that git does not track in the project."""
        return list(dict.fromkeys([self.place.root, self.place.project]))

    def refusal(self, path: Path, is_confined: bool) -> str | None:
        """Say why a file may not be read. What a project names is confined to the workspace."""
        real, place = Path(os.path.realpath(path)), self.place
        if is_confined and not self.is_projects(real):
            return "it leads outside the workspace"
        rules = [r for r in self.loaded.claude_rules if r.tool == READ and r.kind != "allow"]
        for name in map(str, (path, real)):
            if self._protection.hidden.covers(name):
                return "`hidden_paths` hides it"
            is_ruled_out = any(covers_path(r, name, [*self.roots, place.cwd]) for r in rules)
            if is_ruled_out or self._protection.is_secret(name):
                return "it is protected"
        if ".git" in real.parts:  # A remote's address may hold a token.
            return "it is protected"
        # Agents keep their logins and their Markdown files in one folder.
        return "it is protected" if real.suffix != ".md" and self._is_with_logins(real) else None

    def mask(self, text: str) -> str:
        """Hide the secrets of protected files, as `read` does."""
        return self._secrets.masker().mask(text)

    def is_projects(self, real: Path) -> bool:
        """Wakeline's home is no part of a workspace that holds it."""
        home = self.place.home
        return any(
            is_under(real, root) and not (is_under(home, root) and is_under(real, home))
            for root in self.roots
        )

    def _is_with_logins(self, real: Path) -> bool:
        folders = [self.place.home, *secrets.hidden_paths(os.environ, with_credentials=False)]
        folders += [Path("/proc"), *secrets.npmrc_files(os.environ)]
        folders += self.place.confinement.paths if self.place.confinement else []
        # A worktree lies in wakeline's home.
        holders = [folder for folder in folders if is_under(real, folder)]
        root = self.place.root
        return any(not (is_under(root, folder) and is_under(real, root)) for folder in holders)

    @cached_property
    def _protection(self) -> Protection:
        place = self.place
        hidden = HiddenPaths(self.loaded.config.hidden_paths, self.roots)
        return Protection(place.root, place.home, place.home, self.protected, hidden=hidden)

    @cached_property
    def _secrets(self) -> SecretFiles:
        return SecretFiles(self.roots, self._protection.is_secret)

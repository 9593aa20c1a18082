"""Which paths belong to a session, and which are secret. It never opens a file."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from wakeline.runtime.config.claude_rules import Rule
from wakeline.runtime.policy.claude_matching import covers_path
from wakeline.tools.mcp.definition import TOKEN_FOLDER
from wakeline.tools.system.files import is_under
from wakeline.tools.system.hidden import NOTHING_HIDDEN, HiddenPaths

_SECRET_NAME = re.compile(
    r"/(\.env[^/]*|id_(rsa|dsa|ecdsa|ed25519)(_[^/.]*)?|[^/]+\.(pem|key|p8|p12|pfx|ppk|jks))$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Protection:
    workspace: Path
    home: Path  # wakeline's
    output: Path  # where the session's own clipped output is
    globs: Sequence[str] = ()  # the role's
    control: Sequence[Path] = ()  # what git takes orders from, wherever its config puts that
    hidden: HiddenPaths = NOTHING_HIDDEN
    logins: Sequence[Path] = ()  # the credentials of other programs that lie in the workspace
    tmp: Path | None = None  # what its sandboxed commands see as /tmp
    guarded: Sequence[Path] = ()  # the files that start programs or grant permissions
    roots: Sequence[Path] = ()  # where the relative paths of Claude Code's rules start
    unreadable: Sequence[Rule] = ()  # those of its rules that keep a path from being read
    skill_folders: Callable[[], Sequence[Path]] = tuple  # those outside the workspace
    is_hosts: Callable[[str], bool] = lambda _: False  # what a worker keeps from its sessions

    def is_inside(self, path: Path) -> bool:
        """The store is no part of a workspace that holds it, but a worktree lies in the store."""
        if self.tmp and is_under(path, self.tmp):
            return True
        holds_home = is_under(self.home, self.workspace)
        return is_under(path, self.workspace) and not (holds_home and is_under(path, self.home))

    def is_control_file(self, path: Path) -> bool:
        if self.tmp and is_under(path, self.tmp):
            return False
        named = (
            part.lower() in (".git", ".wakeline") for part in path.relative_to(self.workspace).parts
        )
        return any(named) or any(is_under(path, root) for root in self.control)

    def is_guarded(self, path: str) -> bool:
        """`path` is a real path. A file system may ignore case."""
        return any(path.lower() == os.path.realpath(one).lower() for one in self.guarded)

    def is_token_store(self, path: str) -> bool:
        return is_under(os.path.normpath(path), self.home / TOKEN_FOLDER)

    def is_withheld(self, path: str) -> bool:
        if not self.is_hosts(path := os.path.normpath(path)):
            return False
        return not (self.is_inside(Path(path)) or self.is_open_to_read(Path(path)))

    def is_own_output(self, path: Path) -> bool:
        return is_under(path, self.output)

    def is_open_to_read(self, path: Path) -> bool:
        """Whether a path outside the workspace may be read without a question."""
        return self.is_own_output(path) or any(is_under(path, one) for one in self.skill_folders())

    def is_secret(self, path: str) -> bool:
        if _SECRET_NAME.search(path) or any(is_under(path, login) for login in self.logins):
            return True
        # `process.env` in a command is code, so such a name counts only if the file exists.
        if path.lower().endswith(".env") and os.path.isfile(path):
            return True
        relative = os.path.normpath(path).removeprefix(f"{self.workspace}/")
        return bool(self.globs) and (self._matches(relative) or self._matches(path))

    def hides_from_search(self, path: str) -> bool:
        in_store = path.startswith(f"{self.home}/") and not self.is_inside(Path(path))
        is_private = self.is_secret(path) or self.hidden.covers(path) or self.is_withheld(path)
        is_private |= any(covers_path(rule, path, self.roots) for rule in self.unreadable)
        return is_private or (in_store and not self.is_open_to_read(Path(path)))

    @cached_property
    def _matches(self) -> Callable[[str], bool]:
        """As in .gitignore: a bare name fits at any depth, and a folder covers what is in it."""
        from wcmatch import glob

        patterns = []
        for text in self.globs:
            stem = os.path.expanduser(text).removeprefix("./").removesuffix("/**").rstrip("/")
            anchored = "/" in text.rstrip("/")
            stems = {stem, stem.lstrip("/")} if anchored else {f"**/{stem}"}
            patterns += [pattern for one in stems for pattern in (one, f"{one}/**")]
        return glob.compile(patterns, flags=glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB).match

"""Reads which git filters are configured and which files they apply to, and makes git obey them."""

import os
from collections.abc import Collection, Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from wakeline.tools.system import git

_NO_FILTER = ("unspecified", "unset", "set")
_NO_QUOTES = str.maketrans("", "", "\"'")
# Git also cleans a file just to compare it, so one that is unchanged has to pass.
_ONLY_UNCHANGED = (
    'if [ "$(git hash-object --no-filters --stdin)" = "$(git rev-parse -q --verify :0:%f)" ]; '
    "then git cat-file blob :0:%f; "
    'else echo %f "cannot be committed: its git filter was not applied to this worktree, so its '
    'files are as git stores them. Take the change back, and tell the user." >&2; false; fi'
)


class Driver(NamedTuple):
    commands: dict[str, str]  # by key: clean, smudge or process
    is_local: bool  # the repository's own config has a part in it

    @property
    def digest(self) -> str:
        return sha256(ascii(sorted(self.commands.items())).encode()).hexdigest()[:32]

    @property
    def smudges(self) -> bool:
        """Whether its files are checked out in another form than git stores."""
        return bool(self.commands.get("process") or self.commands.get("smudge"))

    def script_among(self, names: Collection[str]) -> str | None:
        """Return one of the files, if a command of the filter names it."""
        words = " ".join(self.commands.values()).translate(_NO_QUOTES).split()
        return next((word for word in words if os.path.normpath(word) in names), None)


def drivers(workspace: Path) -> dict[str, Driver]:
    found: dict[str, Driver] = {}
    fields = git.run(workspace, "config", "--list", "--null", "--show-scope").split("\0")
    for scope, entry in zip(fields[::2], fields[1::2], strict=False):
        key, _, command = entry.partition("\n")
        name, _, kind = key.removeprefix("filter.").rpartition(".")
        if key.startswith("filter.") and kind in ("clean", "smudge", "process"):
            known = found.get(name, Driver({}, False))
            is_local = known.is_local or scope not in ("system", "global")
            found[name] = Driver(known.commands | {kind: command}, is_local)
    return found


def digests(workspace: Path) -> dict[str, str]:
    return {name: driver.digest for name, driver in drivers(workspace).items()}


def of_files(workspace: Path, names: Sequence[str], index: Path | None = None) -> dict[str, str]:
    """Return the filter of each file that has one. With `index`, its attribute files count."""
    words = ["check-attr", "-z", "--stdin", *(["--cached"] if index else []), "filter"]
    feed = "".join(f"{name}\0" for name in names)
    fields = git.run(workspace, *words, index=index, feed=feed).split("\0")
    found = zip(fields[::3], fields[2::3], strict=False)
    return {name: value for name, value in found if value not in _NO_FILTER}


def strict_settings(
    configured: Mapping[str, Driver], unsmudged: Collection[str] = ()
) -> dict[str, str]:
    """Return the settings with which git fails, and does not store a file in the wrong form.

    Unless a filter is required, git takes the file as it is when the filter fails. The files of an
    `unsmudged` filter are still in their stored form, so cleaning one would filter it twice.
    """
    settings = {}
    for name, driver in configured.items():
        # A required filter needs a command for each direction.
        own = {kind: "cat" for kind in ("clean", "smudge") if not driver.commands.get(kind)}
        if name in unsmudged and driver.smudges:
            own = {"clean": _ONLY_UNCHANGED, "smudge": "cat"}
            own |= {"process": ""} if "process" in driver.commands else {}
        for key, value in (own | {"required": "true"}).items():
            settings[f"filter.{name}.{key}"] = value
    return settings


def is_filterable(path: Path) -> bool:
    """Git filters neither links nor submodules."""
    return not (path.is_symlink() or path.is_dir())

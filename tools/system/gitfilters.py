"""Reads which git filters are configured, and which of them applies to each file."""

from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from wakeline.tools.system import git

_NO_FILTER = ("unspecified", "unset", "set")


class Driver(NamedTuple):
    commands: dict[str, str]  # by key: clean, smudge or process
    is_local: bool  # the repository's own config has a part in it

    @property
    def digest(self) -> str:
        return sha256(ascii(sorted(self.commands.items())).encode()).hexdigest()[:32]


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

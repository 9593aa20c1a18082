"""The files that the `hidden_paths` setting keeps from every tool and command."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from wakeline.events.errors import UsageError
from wakeline.tools.system import git
from wakeline.tools.system.files import spelt
from wakeline.tools.system.folderscan import FolderScan

_WILDCARD = re.compile(r"[*?\[{]")
# These hold most of a project's folders and none of its own files, and each command would pay.
_NOT_SEARCHED = (".git", "node_modules", "site-packages")
_MOST_NAMED = 5  # paths in one warning
_MOST_ALTERNATIVES = 256  # that the braces of one pattern expand to
_MOST_STARS = 5  # in one part of a path; matching takes exponential time in their number


class PatternTooComplex(UsageError):
    pass


@dataclass(frozen=True)
class HiddenPaths:
    names: Sequence[str]  # paths or globs; a folder covers what is in it
    roots: Sequence[Path]  # a relative name holds in each of these

    def __post_init__(self) -> None:
        for name in filter(_WILDCARD.search, self.names):
            _check_complexity(name)

    def covers(self, path: str) -> bool:
        if not self.names:
            return False
        path = os.path.normpath(path)
        return self._matches(path) or f"{path}/".startswith(self._targets)

    def existing(self) -> list[Path]:
        """Return the real paths that are there now."""
        if not self.names:
            return []
        from wcmatch import glob

        found = glob.glob(self._anchored, flags=_flags(), limit=0)
        found += self._scan.find() if self._bare else []
        return sorted({Path(os.path.realpath(name)) for name in found if os.path.exists(name)})

    def unmatched(self) -> list[str]:
        """Return the names that hide nothing now."""
        return [name for name in self.names if not HiddenPaths([name], self.roots).existing()]

    def tracked_warning(self) -> str | None:
        """Warn of the hidden paths that hold files which git tracks in the first root."""
        root = self.roots[0]
        inside = [path for path in self.existing() if path.is_relative_to(root)]
        try:
            listing = "\0" + git.run(root, "ls-files", "-z").replace("\0", "/\0") if inside else ""
        except git.GitError:  # There is no repository.
            return None
        names = (str(path.relative_to(root)) for path in inside)
        if not (tracked := [name for name in names if f"\0{name}/" in listing]):
            return None
        first = ", ".join(map(spelt, tracked[:_MOST_NAMED]))
        more = f" and {len(tracked) - _MOST_NAMED} more" if len(tracked) > _MOST_NAMED else ""
        return (
            f"git tracks {first}{more}, which `hidden_paths` hides, so `git commit -a` in the "
            "sandbox may fail or commit a deletion; hide only what git ignores"
        )

    @cached_property
    def _anchored(self) -> list[str]:
        from wcmatch import glob

        patterns = []
        for name in (os.path.expanduser(name) for name in self.names if not _is_bare(name)):
            for root in self.roots:
                # A name such as `app/[id].env` may be meant as it is written.
                patterns.append(glob.escape(os.path.realpath(root / name)))
                if _WILDCARD.search(name):
                    patterns.append(os.path.normpath(os.path.join(glob.escape(str(root)), name)))
        return patterns

    @cached_property
    def _bare(self) -> list[str]:
        """The patterns that match a name at any depth, as they would in .gitignore."""
        from wcmatch import glob

        names = [name.rstrip("/") for name in self.names if _is_bare(name)]
        return [*names, *map(glob.escape, names)]

    @cached_property
    def _scan(self) -> FolderScan:
        from wcmatch import glob

        matches = glob.compile(self._bare, flags=_flags(), limit=0).match
        return FolderScan(self.roots, lambda entry: matches(entry.name), _NOT_SEARCHED)

    @cached_property
    def _matches(self) -> Callable[[str], bool]:
        from wcmatch import glob

        roots = [glob.escape(str(root)) for root in self.roots]
        patterns = [*self._anchored, *(f"{root}/**/{n}" for root in roots for n in self._bare)]
        with_content = [*patterns, *(f"{pattern}/**" for pattern in patterns)]
        return glob.compile(with_content, flags=_flags(), limit=0).match

    @cached_property
    def _targets(self) -> tuple[str, ...]:
        """A hidden link hides what it leads to. Only paths that no pattern matches are kept."""
        return tuple(f"{path}/" for path in self.existing() if not self._matches(str(path)))


NOTHING_HIDDEN = HiddenPaths((), ())


def _check_complexity(name: str) -> None:
    import bracex

    try:
        patterns = bracex.expand(name, limit=_MOST_ALTERNATIVES)
    except (bracex.ExpansionLimitException, RecursionError):
        excess = f"over {_MOST_ALTERNATIVES} alternatives in braces"
    else:
        if all(part.count("*") <= _MOST_STARS for one in patterns for part in one.split("/")):
            return
        excess = f"over {_MOST_STARS} `*` in one file name"
    raise PatternTooComplex(f"`{name[:100]}` in `hidden_paths` has {excess}; simplify it")


def _is_bare(name: str) -> bool:
    stem = name.rstrip("/")
    return "/" not in stem and stem not in ("", ".", "..") and os.path.expanduser(stem) == stem


def _flags() -> int:
    from wcmatch import glob

    return glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB

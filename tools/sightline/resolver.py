"""The base class and helpers for working out which instruction files one agent loads."""

import errno
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha1
from pathlib import PurePosixPath as Path
from typing import Any, Literal

from wakeline.tools.sightline.report import Diagnostic, Source, Surface, display
from wakeline.tools.system.files import spelt
from wakeline.tools.system.readonly import ReadOnlyFiles

_MAX_FOLDERS = 2000


class Cancelled(Exception):
    pass


@dataclass(frozen=True)
class Place:
    files: ReadOnlyFiles
    cwd: Path  # real, like `home`
    home: Path
    env: Mapping[str, str]
    is_cancelled: Callable[[], bool] = lambda: False
    logged_root: Path | None = None  # for a folder that is gone

    @cached_property
    def root(self) -> Path:
        repositories = (f for f in self.upwards() if self.files.stat(f / ".git"))
        return self.logged_root or next(repositories, self.cwd)

    def upwards(self, top: Path | None = None) -> list[Path]:
        folders = [self.cwd, *self.cwd.parents]
        return folders[: folders.index(top) + 1] if top in folders else folders

    def folder(self, variable: str, default: str) -> Path:
        given = self.env.get(variable)
        return self.files.resolve(self.cwd / given) if given else self.home / default

    def show(self, path: Path) -> str:
        return spelt(display(str(path), str(self.root), str(self.home)))


class Resolver(ABC):
    name: str
    version: str  # of the program that the rules were checked against
    evidence: Literal["observed", "predicted"] = "predicted"

    def __init__(self, place: Place) -> None:
        self.place = place
        self._sources: list[Source] = []
        self._diagnostics: list[Diagnostic] = []
        self._listed = 0

    @abstractmethod
    def resolve(self) -> None: ...

    def surface(self) -> Surface:
        try:
            self.resolve()
        except OSError as error:
            where = self.place.show(Path(error.filename or "a file"))
            return self.unavailable("unreadable", f"{where} cannot be read: {error.strerror}")
        notes = tuple(dict.fromkeys(self._diagnostics))
        return Surface(self.name, self.evidence, self.version, notes, tuple(self._sources))

    def unavailable(self, code: str, message: str) -> Surface:
        return Surface(self.name, "unavailable", self.version, (Diagnostic(code, message),), ())

    def add(
        self, path: Path, text: str | None, scope: Any = None, digest: str | None = None
    ) -> None:
        """Record a loaded file. If `text` is None, its content is identified only by its digest."""
        place = self.place
        self._sources.append(
            Source(
                spelt(str(self.real(path))),
                place.show(path),
                scope or ("project" if path.is_relative_to(place.root) else "outside"),
                len(self._sources),
                digest or (None if text is None else digest_of(text)),
                digest or str(path) if text is None else _content(text),
            )
        )

    def note(self, code: str, path: Path, what: str, *others: Path) -> None:
        said = what.format(*map(self.place.show, others))
        self._diagnostics.append(Diagnostic(code, f"{self.place.show(path)} {said}"))

    def real(self, path: Path) -> Path:
        return self.place.files.resolve(path)

    def kind(self, path: Path) -> str | None:
        if self.place.is_cancelled():
            raise Cancelled
        return None if "\0" in str(path) else self.place.files.stat(path)

    def text(self, path: Path) -> str | None:
        return self.place.files.read_text(path) if self.kind(path) == "file" else None

    def entries(self, folder: Path) -> Iterator[Path]:
        if self.kind(folder) == "directory":
            self._listed += 1
            if self._listed > _MAX_FOLDERS:
                raise OSError(errno.E2BIG, f"Over {_MAX_FOLDERS} folders to look in", str(folder))
            yield from (folder / name for name in sorted(self.place.files.list(folder)))

    def settings(self, path: Path, parse: Callable[[str], Any]) -> dict[str, Any]:
        """Parse a settings file.

        Invalid syntax makes the result unknown, and the text is never quoted.
        """
        text = (self.text(path) or "").removeprefix("\ufeff")
        try:
            return dict(parse(text)) if text.strip() else {}
        except (ValueError, TypeError, RecursionError):
            raise OSError(errno.EINVAL, "Its syntax is not valid", str(path)) from None

    def main_checkout(self) -> Path | None:
        """Return the main checkout if the repository is a linked worktree."""
        root = self.place.root
        if pointer := (self.text(root / ".git") or "").removeprefix("gitdir:").strip():
            own = self.real(root / pointer) if self.kind(root / pointer) else root
            if own.parts[-3:-1] == (".git", "worktrees"):
                return own.parents[2]
        return None


def dig(settings: Any, *keys: str) -> Any:
    for key in keys:
        settings = settings.get(key) if isinstance(settings, dict) else None
    return settings


def strings(value: object) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def raw(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def digest_of(text: str) -> str:
    return sha1(raw(text)).hexdigest()


def _content(text: str) -> str | None:
    """Return a digest of the text, ignoring spacing, comments and lines that only import."""
    text = re.sub(r"(?s)<!--.*?(-->|\Z)", "", text.removeprefix("\ufeff"))
    words = re.sub(r"(?m)^[ \t]*(?:[-*] +)?(?>@(?>\\ |\S)++[ \t]*+)++\r?$", "", text).split()
    return digest_of(" ".join(words)) if words else None

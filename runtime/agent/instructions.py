"""Keeps the instruction files on the surface in step with those on the disk.

Before each request, the files that apply are compared with those that the log says are loaded,
and the difference becomes one `agent-instructions` message.
"""

import os
import re
from collections.abc import Callable, Iterator
from hashlib import sha1
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import webencodings

from wakeline.events import jsontext
from wakeline.events.disk import open_regular
from wakeline.events.messages import InstructionChange, Source
from wakeline.events.vocabulary import UserMessage
from wakeline.projections.instructions import SOURCE_KIND, Instructions
from wakeline.runtime.library.privacy import Privacy
from wakeline.tools.system.files import open_real, spelt
from wakeline.tools.system.hidden import HiddenPaths

if TYPE_CHECKING:
    from wakeline.runtime.agent.imports import Imports

NAMES = ("AGENTS.md", "CLAUDE.md", "AGENTS.local.md", "CLAUDE.local.md")
BUDGET = 64 * 1024  # bytes, for all the files that are loaded at one time
USER = "user-global"  # the scope of the user's own file

_MAY_IMPORT = re.compile(r"(?<![A-Za-z0-9])@[\w.~/-]")  # The parser is slow to load.
_FRAMING = 300  # bytes of the budget for the words around each file
_IDENTITY = jsontext.encode({"loader": "wakeline", "maxBytes": BUDGET, "names": NAMES}).decode()
_INTRO = (
    "These instructions come from files kept by the user and the project. Follow them; where "
    "they disagree, the deeper folder wins, and the user's own messages win over all."
)


class _File(NamedTuple):
    scope: str
    path: str  # for display
    digest: str
    text: bytes  # as UTF-8


class InstructionLoader:
    def __init__(self, home: Path, workspace: Path, cwd: Path, hidden: HiddenPaths) -> None:
        self._hidden = hidden
        self._home = home
        self._workspace = workspace
        self._folders = dict.fromkeys([USER, *self._chain(cwd)])  # an ordered set
        self._unannounced = set(self._folders)
        self._last_look: object = None
        self._privacy: Privacy | None = None
        self._notify: Callable[[str], None] = lambda _: None
        self._imports: Imports | None = None  # of the last reading

    def follow_imports(self, privacy: Privacy, notify: Callable[[str], None]) -> None:
        self._privacy, self._notify = privacy, notify

    def touch(self, path: Path) -> None:
        """A tool used this file, so the instructions of its folders now apply."""
        for folder in self._chain(path.parent):
            if folder not in self._folders:
                self._folders[folder] = None
                self._unannounced.add(folder)

    def update(self, known: Instructions) -> UserMessage | None:
        for scope in known.loaded:
            self._folders.setdefault(scope.partition("\0")[0])
        stamps = self._stamps()
        imported = [_stamp(path) for path in self._imports.candidates] if self._imports else []
        look = (stamps, imported, known.loaded.copy(), known.has_baseline)
        if look == self._last_look:
            return None
        self._last_look = look
        message = self._difference(self._with_imports(self._read(stamps)), known)
        self._unannounced.clear()
        return message

    def _chain(self, folder: Path) -> list[str]:
        """The scopes from the workspace's root down to a folder."""
        path, root = f"{folder}/", os.path.join(self._workspace, "")
        if not path.startswith(root):
            return []
        parts = path[len(root) :].split("/")[:-1]
        below = ["/".join(parts[: depth + 1]) for depth in range(len(parts))]
        return [".", *(name for name in below if name == jsontext.well_formed(name))]

    def _location(self, folder: str, name: str) -> str:
        return f"{self._home}/{name}" if folder == USER else f"{self._workspace}/{folder}/{name}"

    def _stamps(self) -> dict[tuple[str, str], object]:
        """Enough about each file to tell, without reading it, that it has not changed."""
        stamps: dict[tuple[str, str], object] = {}
        for folder in self._folders:
            for name in NAMES[:1] if folder == USER else NAMES:
                if stamp := _stamp(self._location(folder, name)):
                    stamps[folder, name] = stamp
        return stamps

    def _read(self, stamps: dict[tuple[str, str], object]) -> list[_File]:
        files, seen = [], set()
        for folder, name in stamps:
            location = self._location(folder, name)
            if folder != USER and not self._is_safe(location):
                continue
            if self._hidden.covers(location) or self._hidden.covers(os.path.realpath(location)):
                continue
            try:
                with open_regular(location) as file:
                    raw = file.read(64 * BUDGET)
            except OSError:
                continue
            text = self._decoded(raw, location)
            if text.strip() and (folder, text.strip()) not in seen:  # identical siblings load once
                seen.add((folder, text.strip()))
                path = _tilde(location) if folder == USER else os.path.normpath(f"{folder}/{name}")
                files.append(_File(f"{folder}\0{name}", path, sha1(raw).hexdigest(), text.encode()))
        return files

    def _with_imports(self, files: list[_File]) -> list[_File]:
        """Each import follows its importer. A file that is loaded anyway is not imported."""
        self._imports = None
        if not (self._privacy and any(_MAY_IMPORT.search(file.text.decode()) for file in files)):
            return files
        from wakeline.runtime.agent.imports import Imports

        self._imports = imports = Imports(self._privacy)
        places = [file.scope.split("\0") for file in files]
        reals = [Path(os.path.realpath(self._location(*place))) for place in places]
        loaded, found = set(reals), []
        for file, (folder, _), real in zip(files, places, reals, strict=True):
            is_confined = folder != USER or self._privacy.is_projects(real)
            found += [file, *self._imported(imports, folder, real, file, is_confined, loaded)]
        for problem in imports.problems:
            self._notify(problem)
        return found

    def _imported(
        self,
        imports: "Imports",
        folder: str,
        real: Path,
        importer: _File,
        is_confined: bool,
        loaded: set[Path],
        hops: int = 0,
    ) -> Iterator[_File]:
        """An import has its importer's folder in its scope, so it brings no other folder in."""
        shown = importer.text[:BUDGET].decode(errors="ignore")
        for target, confines in imports.of(real, shown, is_confined, hops, loaded):
            loaded.add(target)
            try:
                with open_real(target) as opened:
                    raw = opened.read(64 * BUDGET)
            except OSError as error:
                imports.problems.append(f"skipped the import of {target}: {error.strerror}")
                continue
            if "\0" in (text := self._decoded(raw, str(target))) or not text.strip():
                continue
            name = os.path.relpath(target, self._location(folder, ""))
            path = (
                _tilde(str(target)) if folder == USER else os.path.relpath(target, self._workspace)
            )
            masked = imports.mask(text).encode()
            yield (file := _File(f"{folder}\0{name}", path, sha1(raw).hexdigest(), masked))
            yield from self._imported(imports, folder, target, file, confines, loaded, hops + 1)

    def _decoded(self, raw: bytes, location: str) -> str:
        text: str = webencodings.decode(raw, "utf-8")[0]
        if "\ufffd" in text[:BUDGET] or "\0" in text:
            name = spelt(os.path.normpath(location))
            self._notify(f"{name} has bytes that are not UTF-8; if it is text, save it as UTF-8")
        return re.sub(r"\r\n?", "\n", text)

    def _is_safe(self, location: str) -> bool:
        """A repository must not get a key sent to the model by linking AGENTS.md to it."""
        target = Path(os.path.realpath(location))
        return (
            target.suffix.lower() in (".md", ".mdc", ".markdown") or target.name == ".cursorrules"
        )

    def _difference(self, files: list[_File], known: Instructions) -> UserMessage | None:
        present = {file.scope for file in files}
        gone = [old for scope, old in known.loaded.items() if scope not in present]
        changes = [InstructionChange("remove", old.scope, old.path) for old in gone]
        paths = {file.path for file in files}  # An import may now be loaded for its own folder.
        lapsed = (old.path for old in gone if old.path not in paths)
        sections = [f"{path} no longer applies: disregard what it said." for path in lapsed]
        for file, room in _allot(files, known):
            if room > 0:
                action: Literal["set", "replace"] = (
                    "replace" if file.scope in known.loaded else "set"
                )
                kept = room if room < len(file.text) else None
                changes.append(InstructionChange(action, file.scope, file.path, file.digest, kept))
                sections.append(_section(file, room, action == "replace"))
            elif file.scope in known.loaded:
                changes.append(InstructionChange("remove", file.scope, file.path))
                sections.append(f"{file.path} has changed, and no longer fits here: read it.")
            elif file.scope.partition("\0")[0] in self._unannounced:
                sections.append(f"{file.path} also applies, but does not fit here: read it.")
        baseline = not known.has_baseline
        if not sections and not baseline:
            return None
        source = Source(
            SOURCE_KIND,
            form="instructions",
            baseline=baseline,
            baseline_identity=_IDENTITY if baseline else None,
            changes=tuple(changes),
        )
        return UserMessage.of("\n\n".join([_INTRO, *sections]) if sections else "", source)


def _stamp(location: str) -> object:
    try:
        found = os.stat(location)
    except (OSError, ValueError):
        return None
    return (found.st_ino, found.st_size, found.st_ctime_ns)


def _allot(files: list[_File], known: Instructions) -> list[tuple[_File, int]]:
    """Each new or changed file, with the bytes of it that fit.

    Small files are served first, so one huge file is cut and does not crowd out the others.
    """
    left, fresh = BUDGET - len(_INTRO), []
    for file in files:
        old = known.loaded.get(file.scope)
        if old and old.digest == file.digest:
            left -= (old.kept_bytes or len(file.text)) + _FRAMING + len(file.path)
        else:
            fresh.append(file)
    rooms = {}
    for file in sorted(fresh, key=lambda file: len(file.text)):
        left -= _FRAMING + len(file.path)
        rooms[file] = max(min(left, len(file.text)), 0)
        left -= rooms[file]
    return [(file, rooms[file]) for file in fresh]


def _section(file: _File, room: int, changed: bool) -> str:
    text = file.text[:room].decode(errors="ignore").strip()
    if room < len(file.text):
        text += "\n[Cut short here; read the file for the rest.]"
    note = "This file has changed; the following replaces what it said.\n" if changed else ""
    return f'{note}<instructions file="{file.path}">\n{text}\n</instructions>'


def _tilde(path: str) -> str:
    home = os.path.join(os.path.expanduser("~"), "")
    return "~/" + path.removeprefix(home) if path.startswith(home) else path

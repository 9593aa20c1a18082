"""Lists the instruction files in a session's context. The disk is read only to detect changes."""

import posixpath
from contextlib import suppress
from pathlib import PurePosixPath as Path

from wakeline.events.messages import InstructionChange
from wakeline.projections.instructions import Provenance
from wakeline.tools.sightline.report import Surface
from wakeline.tools.sightline.resolver import Place, Resolver, digest_of

_GLOBAL = {"user-global": ("DSH_HOME", ".dsh"), "agents-global": ("DSH_AGENTS_HOME", ".agents")}


class Observed(Resolver):
    evidence = "observed"

    def __init__(self, place: Place, session: Provenance) -> None:
        super().__init__(place)
        self.name, self.version = session.runtime, session.format
        self._session = session

    def surface(self) -> Surface:
        if self._session.loaded is None:
            return self.unavailable("no-provenance", "its log does not say which files it has now")
        return super().surface()

    def resolve(self) -> None:
        began = self.real(Path(self._session.cwd or self.place.cwd))
        if began != self.place.cwd:
            self.note("other-folder", began, "is where this session works")
        for change in self._session.loaded or ():
            self._take(change, began)

    def _take(self, change: InstructionChange, cwd: Path) -> None:
        place, (folder, _, name) = self.place, change.scope.partition("\0")
        if folder not in _GLOBAL:
            path = Path(posixpath.normpath(self._root(cwd) / folder / name))
        elif change.path.startswith(("~/", "/")):
            path = place.home / change.path.removeprefix("~/")
        else:
            path = place.folder(*_GLOBAL[folder]) / name
        text = None
        with suppress(OSError):  # The session has the file even if it is now unreadable.
            text = self.text(path)
        if text is None:
            self.note("removed", path, "is no longer readable on disk")
        elif change.digest and digest_of(text) != change.digest:
            self.note("changed", path, "has changed on disk since the session loaded it")
            text = None
        if change.kept_bytes:
            self.note("cut", path, f"is cut to {change.kept_bytes} bytes by the budget")
        is_users = folder in _GLOBAL or path.is_relative_to(place.home / ".claude")
        self.add(path, text, "user" if is_users else None, change.digest)

    def _root(self, cwd: Path) -> Path:
        if self._session.root:
            return self.real(cwd / self._session.root)
        return next((f for f in (cwd, *cwd.parents) if self.kind(f / ".git")), cwd)

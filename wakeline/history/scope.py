"""Decides which stored sessions the server may read. The user chooses that, and no tool can."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from wakeline.events.errors import NotFound, UsageError
from wakeline.events.store import Store
from wakeline.projections import catalog
from wakeline.projections.summary import Summary
from wakeline.replay.blame import in_checkout
from wakeline.tools.system.files import is_under, workspace_of


def project_of(folder: Path | str) -> Path:
    """Return the main checkout of the repository around a folder; outside git, the folder."""
    return in_checkout(workspace_of(Path(os.path.realpath(folder))))


class HistoryScope(NamedTuple):
    stores: Sequence[Store]  # The first is wakeline's.
    cwd: Path  # Relative paths start here.
    all_projects: bool = False

    @property
    def label(self) -> str:
        return "any project" if self.all_projects else f"the project {project_of(self.cwd)}"

    def sessions(self) -> list[Summary]:
        """Return the sessions that may be read, the newest first."""
        every = catalog.summaries_in(self.stores)
        if self.all_projects:
            return every
        project, cached_project_of = project_of(self.cwd), cache(project_of)
        # A worktree may have been removed, so its repository comes from the log that made it.
        sources = {s.worktree: s.repository for s in every if s.worktree and s.repository}

        def belongs(folder: str | None) -> bool:
            if not folder or "\0" in folder or not os.path.isabs(folder):
                return False
            above = (str(path) for path in (Path(folder), *Path(folder).parents))
            source = next(filter(None, map(sources.get, above)), folder)
            return "\0" not in source and cached_project_of(source) == project

        cached_belongs = cache(belongs)
        return [summary for summary in every if cached_belongs(summary.cwd)]

    def find(self, reference: str) -> Summary:
        """Find a session by its id, a unique part of its id, or the path of its log."""
        sessions = self.sessions() if reference else []
        exact = [s for s in sessions if reference in (s.id, s.path, os.path.dirname(s.path))]
        matches = exact[:1] or [s for s in sessions if reference in s.id]
        if not matches:
            raise NotFound(f"no session {reference!r} in {self.label}; a search gives their ids")
        if matches[1:]:
            raise UsageError(f"{reference!r} fits {len(matches)} sessions; give more of the id")
        return matches[0]

    def file(self, name: str) -> Path:
        """The error is the same for a missing file and for one outside the project."""
        if "\0" not in name:
            path = Path(os.path.realpath(self.cwd / name))
            is_inside = self.all_projects or is_under(in_checkout(path), project_of(self.cwd))
            if is_inside and os.path.isfile(path):
                return path
        raise NotFound(f"no file {name!r} in {self.label}")

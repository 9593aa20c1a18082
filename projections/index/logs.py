"""The facts that every index keeps about a log, and the scope by which a query selects logs."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from wakeline.events.frames import Damage
from wakeline.events.store import name_of
from wakeline.events.vocabulary import Header
from wakeline.projections.activity import Activity
from wakeline.projections.base import Fold
from wakeline.projections.family import Family
from wakeline.projections.terms import CurrentTerms


class LogInfo(Struct, frozen=True, array_like=True, gc=False):
    session: str
    parent: str | None
    title: str | None
    cwd: str | None
    # This is the repository, even for a session in a worktree, or else the folder.
    project: str | None
    created: int
    updated: int
    checkout: str | None = None  # for a cwd in a worktree, the same folder in the repository


class Damaged(NamedTuple):
    path: str
    places: list[Damage]


class Scope(NamedTuple):
    """Limits a query by folder and by time. Times are those of events, in epoch milliseconds."""

    folders: tuple[str, ...] = ()  # each ends in a slash; none means anywhere
    since: float = -math.inf
    until: float = math.inf
    session: str | None = None

    def has_folder(self, *folders: str | None) -> bool:
        return not self.folders or any(f"{folder}/".startswith(self.folders) for folder in folders)

    def has_log(self, about: LogInfo) -> bool:
        is_inside = self.has_folder(about.cwd, about.project, about.checkout)
        return self.session in (None, about.session) and is_inside

    def has_time(self, time: int) -> bool:
        return self.since <= time < self.until


EVERYTHING = Scope()


def in_checkout(folder: str | None, repositories: Mapping[str, str]) -> str | None:
    """Translate a folder in a worktree, given each worktree's repository. Others have no match."""
    above = folder
    while folder and above:
        if above in repositories:
            return repositories[above] + folder[len(above) :]
        above = above.rpartition("/")[0]
    return None


class LogInfoFold(Fold):
    def __init__(self) -> None:
        super().__init__()
        self._activity, self._family, self._terms = Activity(), Family(), CurrentTerms()
        self.include(self._activity, self._family, self._terms)

    def about(self, path: Path, header: Header | None) -> LogInfo:
        origin, cwd = self._family.origin, self._terms.cwd(header)
        parent = origin.parent if origin else None
        if header and header.origin == "subagent":
            parent = header.parent_session
        created = header.created_at if header else 0
        return LogInfo(
            session=header.id if header and header.id else name_of(path),
            parent=parent,
            title=self._activity.title or self._activity.first_prompt,
            cwd=cwd,
            project=self._project(cwd),
            created=created,
            updated=self.time or created,
            checkout=in_checkout(cwd, self._worktrees()),
        )

    def _worktrees(self) -> dict[str, str]:
        origin, terms = self._family.origin, self._terms.latest
        if worktree := self._terms.worktree:
            return {worktree.path: worktree.repository}
        if origin and origin.in_worktree and terms and terms.workspace:
            return {terms.workspace: origin.project}
        return {}

    def _project(self, cwd: str | None) -> str | None:
        if worktree := self._terms.worktree:
            return worktree.repository
        if origin := self._family.origin:
            return origin.project
        workspace = self._terms.latest and self._terms.latest.workspace
        # A fork inherits its terms, but may have been moved.
        return workspace if workspace and f"{cwd}/".startswith(f"{workspace}/") else cwd

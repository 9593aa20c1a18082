"""One piece of work, as a batch or a fleet hands it to a host."""

from msgspec import Struct


class Task(Struct, frozen=True, kw_only=True, omit_defaults=True):
    session: str  # the id of its session, which is known before that exists
    prompt: str
    project: str  # a folder; on a fleet, the URL of a repository
    commit: str  # that its worktree starts from
    branch: str | None = None  # that the commit was taken from, as the base of a pull request
    folder: str = ""  # within the repository
    workflow: str | None = None
    model: str | None = None
    role: str | None = None
    id: str | None = None  # of its row
    batch: str | None = None  # It names one run of a batch file.

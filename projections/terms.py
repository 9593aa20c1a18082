"""A session's current settings and permissions, and where it works."""

from typing import ClassVar

from wakeline.events import vocabulary as v


class CurrentTerms:
    READS: ClassVar[tuple[type[v.Payload], ...]] = (
        v.Terms,
        v.SandboxSet,
        v.Moved,
        v.Worktree,
        v.CommandStarted,
        v.WorktreeSetup,
        v.CancelRequested,
        v.BatchTask,
        v.EndSeed,
    )

    def __init__(self) -> None:
        self.latest: v.Terms | None = None
        self.sandbox: str | None = None
        self.moved_to: str | None = None
        self.workspaces: set[str] = set()  # every one that it has had
        self.worktree: v.Worktree | None = None
        self.last_worktree: v.Worktree | None = None  # also after the session has left it
        self.worktree_prepared = False
        self.open_setup: int | None = None  # the seq of a `setup_command` that has no result
        self.open_smudge: int | None = None  # the same for a command that applies a git filter
        self.cancellations: set[str] = set()
        self.task: str | None = None  # its id in a batch

    def cwd(self, header: v.Header | None) -> str | None:
        return self.moved_to or (header.cwd if header else None)

    def apply(self, event: v.Event) -> None:
        match event.data:
            case v.Terms() as terms:
                self.latest = terms
                self.workspaces.update(filter(None, [terms.workspace]))
            case v.SandboxSet(mode=mode):
                self.sandbox = mode
            case v.Moved(cwd=cwd):
                self.moved_to = cwd
                self._set_worktree(None)
            case v.Worktree() as worktree:
                self._set_worktree(worktree)
                self.last_worktree = worktree
            case v.CommandStarted(git_filter=None):
                self.open_setup = event.seq
            case v.CommandStarted():
                self.open_smudge = event.seq
            case v.WorktreeSetup(exit_code=code, git_filter=None):
                self.worktree_prepared, self.open_setup = code == 0, None
            case v.WorktreeSetup():
                self.open_smudge = None
            case v.EndSeed(inherited=True):
                self.moved_to = self.last_worktree = self.task = None
                self._set_worktree(None)
            case v.BatchTask(task=task):
                self.task = task
            case v.CancelRequested(id=request):
                self.cancellations.add(request)

    def _set_worktree(self, worktree: v.Worktree | None) -> None:
        self.worktree, self.worktree_prepared, self.open_setup = worktree, False, None

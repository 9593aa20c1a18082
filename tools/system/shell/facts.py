"""The facts about a command line that the gate decides on."""

from dataclasses import dataclass, field


@dataclass
class CommandFacts:
    programs: list[str] = field(default_factory=list)  # as written, launched ones included
    # Each of these holds reasons, in words.
    pushes: list[str] = field(default_factory=list)
    deploys: list[str] = field(default_factory=list)
    unvouched: list[str] = field(default_factory=list)  # it may run more than `programs`
    ref_changes: list[str] = field(default_factory=list)  # of the user's stash, branches or tags
    destroys: list[str] = field(default_factory=list)  # something that no snapshot holds
    changes_stash: bool = False  # In a worktree, the sandbox has a stash of its own.
    new_refs: list[str] = field(default_factory=list)  # full names of those that it may create
    fetches: bool = False  # with git, which would bring new tags along
    hosts: list[str] = field(default_factory=list)  # `*` if the text does not say
    bypasses_proxy: bool = False  # It needs more of the network than an HTTP proxy gives.
    files: list[str] = field(default_factory=list)  # absolute paths that it seems to name
    written: list[str] = field(default_factory=list)  # those of `files` that it plainly writes
    moved: list[str] = field(default_factory=list)  # those of `files` that `mv` is given
    plain: bool = False  # one command, which is all that it appears to be
    only_reads: bool = False  # It is sure to change no file of the workspace.

"""The facts about a command line that the gate decides on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import Struct


class Word(NamedTuple):
    text: str  # without quoting
    literal: bool = True  # bash passes it on as it stands
    glob: bool = False

    @property
    def is_known(self) -> bool:
        """Whether it is literal, or expands only to the names of files."""
        return self.literal or (self.glob and "{" not in self.text)


class SimpleCommand(Struct, eq=False):
    """A program with its arguments. It stands in the line, or another command launches it."""

    words: Sequence[Word]
    launcher: "SimpleCommand | None" = None
    offset: int | None = None  # where its words start, if they are the last of its launcher's
    is_packaged: bool = False  # Its launcher runs a package's programs, as `uv run` does.
    is_altered: bool = False  # Its launcher sets variables, which can change what it runs.
    is_listed: bool = True  # It is among the line's `programs`.
    is_unvouched: bool = False  # It is the cause of one of the line's `unvouched`.
    aliases: Sequence[Sequence[Word]] = ()  # its words, and `pip …` for `python -m pip …`

    def spellings(self) -> Iterator[tuple[Sequence[Word], int]]:
        """Yield its words and its launchers', each with the length of a prefix that names it."""
        if not self.is_altered:
            yield self.words, 1
        if self.launcher and self.offset:
            for words, shortest in self.launcher.spellings():
                start = len(words) - len(self.words)
                yield words, shortest if self.is_packaged else start + 1


@dataclass
class CommandFacts:
    programs: list[str] = field(default_factory=list)  # as written, launched ones included
    commands: list[SimpleCommand] = field(default_factory=list)  # launched ones included
    is_doubted: bool = False  # It has syntax that can change what `commands` do.
    is_incomplete: bool = False  # A part could not be parsed, so it may have further commands.
    redirects: bool = False  # to or from a file
    folders: list[str] = field(default_factory=list)  # the real paths that its `cd`s lead to
    # Each of these holds reasons, in words.
    pushes: list[str] = field(default_factory=list)
    deploys: list[str] = field(default_factory=list)
    unvouched: list[str] = field(default_factory=list)  # it may run more than `programs`
    ref_changes: list[str] = field(default_factory=list)  # of the user's stash, branches or tags
    destroys: list[str] = field(default_factory=list)  # something that no snapshot holds
    discards: bool = False  # It has git throw away uncommitted work, which a snapshot may hold.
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

"""The facts about a command line that the gate decides on."""

from dataclasses import dataclass, field


@dataclass
class CommandFacts:
    programs: list[str] = field(default_factory=list)  # as written, launched ones included
    # Each of these holds reasons, in words.
    pushes: list[str] = field(default_factory=list)
    deploys: list[str] = field(default_factory=list)
    unvouched: list[str] = field(default_factory=list)  # it may run more than `programs`
    hosts: list[str] = field(default_factory=list)  # `*` if the text does not say
    files: list[str] = field(default_factory=list)  # absolute paths that it seems to name
    plain: bool = False  # one command, which is all that it appears to be

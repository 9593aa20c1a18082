"""What a module for one CLI has to say: how to start it, and what its output means."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from wakeline.events import jsontext
from wakeline.events.messages import Usage
from wakeline.tools.workers.tool import Role

Json = dict[str, Any]
_RESULT_CHARS = 2000


class Persona(NamedTuple):
    """A role of wakeline's, for a worker that takes a session's turn."""

    system_prompt: str
    writes: bool
    programs: Sequence[str] | None  # None for any
    hosts: Sequence[str]
    max_turns: int
    resume: str | None  # its own session


@dataclass(frozen=True)
class Job:
    role: Role
    cwd: Path
    env: Mapping[str, str]  # the host's
    model: str | None = None
    test_command: str | None = None
    sandboxed: bool = False  # then a validator's workspace is mounted read-only
    budget_usd: float | None = None  # what is left
    persona: Persona | None = None

    def folder(self, variable: str, default: str) -> Path:
        """Where an environment variable says, or else in the user's home."""
        return Path(os.path.realpath(self.env.get(variable) or os.path.expanduser(default)))


class Launch(NamedTuple):
    arguments: list[str]
    env: Mapping[str, str] = {}
    files: Mapping[str, str] = {}  # to make first; an argument that is one's name becomes its path


class Home(NamedTuple):
    """A folder of the CLI's own. What is there and is not named as state stays read-only."""

    path: Path
    state: Sequence[str] = ("*",)  # globs
    settings: Sequence[str] = ()  # that must not be created either; a folder ends in a slash
    private: Sequence[str] = ()  # folders of scripts that the user's own sessions would run


@dataclass
class Reading:
    """What a CLI's output has said so far."""

    say: Callable[[str], None]  # adds to the account that the model gets
    finished: bool = False  # well, by its own record
    answer: str = ""  # its final message
    error: str | None = None
    denied: list[str] = field(default_factory=list)
    session: str | None = None
    model: str | None = None  # PROVIDER/MODEL
    usage: Usage | None = None

    def call(self, name: object, arguments: object) -> None:
        self.say(f"▸ {label(name, arguments)}")

    def result(self, text: str) -> None:
        if text := text.strip():  # whole lines, so that no secret is cut past recognition
            if len(text) > _RESULT_CHARS:
                text = text[:_RESULT_CHARS].rpartition("\n")[0] + "\n[…]"
            self.say("  " + text.lstrip().replace("\n", "\n  "))


class Cli(ABC):
    """One run of one CLI."""

    LOGIN: ClassVar[str]  # how a person logs it in
    PROJECT_SETTINGS: ClassVar[Sequence[str]]  # in a workspace; they can run commands
    NESTS: ClassVar[bool] = False  # it starts a sandbox of its own

    def __init__(self, job: Job, reading: Reading) -> None:
        self.job = job
        self.reading = reading

    @abstractmethod
    def launch(self) -> Launch: ...

    @abstractmethod
    def owns(self, variable: str) -> bool:
        """Whether a variable that holds a credential is this CLI's own."""

    @abstractmethod
    def homes(self) -> list[Home]: ...

    def settings(self) -> list[Path]:
        """What else it reads that the sandbox would hide."""
        return []

    @abstractmethod
    def feed(self, event: Json) -> None: ...

    def feed_line(self, line: str) -> None:
        """Warnings fall between the events, and an event may have any shape."""
        event = jsontext.as_object(line) if line.startswith("{") else None
        try:
            if event is None or "type" not in event:
                return self.reading.say(line)
            self.feed(event)
        except (KeyError, TypeError, AttributeError, ValueError, OverflowError):
            self.reading.say(line)

    def transcript(self) -> Path | None:
        """Where it keeps its own record of the run."""
        return None

    def unseen(self) -> str:
        """Trouble that its own record has, and its output left out."""
        return ""


def label(name: object, arguments: object) -> str:
    given = arguments if isinstance(arguments, dict) else {}
    keys = ("command", "file_path", "filePath", "pattern", "url", "description")
    return f"{name} {next((given[key] for key in keys if key in given), '')}".strip()

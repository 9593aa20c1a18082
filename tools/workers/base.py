"""The interface that each worker CLI implements: how to start it, and how to read its output."""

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
    """A wakeline role, as it is given to a worker that takes a session's turn."""

    system_prompt: str
    writes: bool
    programs: Sequence[str] | None  # None for any
    hosts: Sequence[str]
    max_turns: int
    resume: str | None  # the CLI's own session id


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
        """Return the folder that an environment variable names, or else a default in the user's
        home.
        """
        return Path(os.path.realpath(self.env.get(variable) or os.path.expanduser(default)))


class Launch(NamedTuple):
    arguments: list[str]
    env: Mapping[str, str] = {}
    # These files are created first. An argument that equals a file's name is replaced by its path.
    files: Mapping[str, str] = {}


class Home(NamedTuple):
    """One of the CLI's own folders. Existing entries stay read-only unless `state` names them."""

    path: Path
    state: Sequence[str] = ("*",)  # globs
    # These are read-only and must not be created. A folder's name ends in a slash.
    settings: Sequence[str] = ()
    private: Sequence[str] = ()  # folders of scripts that the user's own sessions would run


@dataclass
class Reading:
    """The facts parsed from a CLI's output so far."""

    say: Callable[[str], None]  # This adds text to the report for the model.
    finished: bool = False  # The CLI reported that it finished successfully.
    answer: str = ""  # its final message
    error: str | None = None
    denied: list[str] = field(default_factory=list)
    session: str | None = None
    model: str | None = None  # PROVIDER/MODEL
    usage: Usage | None = None

    def call(self, name: object, arguments: object) -> None:
        self.say(f"▸ {label(name, arguments)}")

    def result(self, text: str) -> None:
        # Only whole lines are kept, so that a cut cannot make a secret unrecognisable.
        if text := text.strip():
            if len(text) > _RESULT_CHARS:
                text = text[:_RESULT_CHARS].rpartition("\n")[0] + "\n[…]"
            self.say("  " + text.lstrip().replace("\n", "\n  "))


class Cli(ABC):
    """One run of one CLI."""

    LOGIN: ClassVar[str]  # how a person logs it in
    # These workspace files can make the CLI run commands.
    PROJECT_SETTINGS: ClassVar[Sequence[str]]
    NESTS: ClassVar[bool] = False  # it starts a sandbox of its own

    def __init__(self, job: Job, reading: Reading) -> None:
        self.job = job
        self.reading = reading

    @abstractmethod
    def launch(self) -> Launch: ...

    @abstractmethod
    def owns(self, variable: str) -> bool:
        """Return whether a variable that holds a credential is this CLI's own."""

    @abstractmethod
    def homes(self) -> list[Home]: ...

    def settings(self) -> list[Path]:
        """Return other paths that the CLI reads and that the sandbox would hide."""
        return []

    @abstractmethod
    def feed(self, event: Json) -> None: ...

    def feed_line(self, line: str) -> None:
        """Handle one line of output. It may be a warning, or an event of any shape."""
        event = jsontext.as_object(line) if line.startswith("{") else None
        try:
            if event is None or "type" not in event:
                return self.reading.say(line)
            self.feed(event)
        except (KeyError, TypeError, AttributeError, ValueError, OverflowError):
            self.reading.say(line)

    def transcript(self) -> Path | None:
        """Return the path of the CLI's own record of the run."""
        return None

    def usage(self) -> Usage | None:
        """Return what the run used, once it has ended."""
        return self.reading.usage

    def unseen(self) -> str:
        """Return any error that is in the CLI's own record but not in its output."""
        return ""


def label(name: object, arguments: object) -> str:
    given = arguments if isinstance(arguments, dict) else {}
    keys = ("command", "file_path", "filePath", "pattern", "url", "description")
    return f"{name} {next((given[key] for key in keys if key in given), '')}".strip()

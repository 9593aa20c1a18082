"""A tool takes typed arguments and gives a JSON value. A pure renderer makes the model's text.

The value is logged beside the text, so a later reader can render it again or assert on it. A
tool reaches the world only through the context that it is handed.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Generic, Literal, Protocol, TypeVar

import msgspec

from wakeline.events import jsontext
from wakeline.events.vocabulary import Payload, ToolSchema
from wakeline.tools.system.clipper import Clipper
from wakeline.tools.system.files import Files
from wakeline.tools.system.processes import Exit
from wakeline.tools.system.shell.facts import CommandFacts

if TYPE_CHECKING:
    from wakeline.projections.instructions import Provenance
    from wakeline.tools.builtin.memory.notes import NoteStore
    from wakeline.tools.builtin.runs import Runs
    from wakeline.tools.builtin.subagents import Children
    from wakeline.tools.builtin.web.guard import Guard
    from wakeline.tools.system.readonly import ReadOnlyFiles
    from wakeline.tools.workers.tool import Workers

A = TypeVar("A")
V = TypeVar("V")

# What a call can do at worst: look, change the workspace, or something that cannot be undone.
Effect = Literal["read", "workspace", "irreversible"]

FilePath = Annotated[
    str, msgspec.Meta(description="Absolute, or relative to the working directory.")
]


class ToolError(Exception):
    """A failure that the model should hear about in these words, with what to do instead."""


class Interrupted(asyncio.CancelledError):
    """A cancellation on its way out of a tool, with what the model should be told."""


@dataclass(frozen=True)
class Needs:
    """What one call is about to touch. The gate decides on this, and on the tool's effect."""

    reads: Sequence[Path] = ()  # real paths
    writes: Sequence[Path] = ()
    aliases: Sequence[Path] = ()  # the same files as they were named, before links
    command: CommandFacts | None = None
    hosts: Sequence[str] = ()
    person: str | None = None  # a question that no rule may answer


def reading(files: Files, name: str) -> Needs:
    return Needs(reads=[files.resolve(name)], aliases=[files.cwd / name])


def writing(files: Files, name: str) -> Needs:
    return Needs(writes=[files.resolve(name)], aliases=[files.cwd / name])


class ToolContext(Protocol):
    """One call's view of its session. Cancellation arrives as `asyncio.CancelledError`."""

    @property
    def cwd(self) -> Path: ...

    @property
    def call_id(self) -> str: ...


class Context(ToolContext, Protocol):
    """What the built-in tools have besides. It is no part of the offered API."""

    @property
    def files(self) -> Files: ...

    @property
    def children(self) -> "Children": ...

    @property
    def workers(self) -> "Workers": ...

    @property
    def read_only(self) -> "ReadOnlyFiles": ...

    @property
    def memory(self) -> "NoteStore": ...

    @property
    def web(self) -> "Guard": ...

    @property
    def runs(self) -> "Runs": ...

    @property
    def output_schema(self) -> Any:
        """That the session's task has to fit, or None."""

    def provenance(self) -> "Provenance | None":
        """The instruction files that the session has now."""

    def clipper(self) -> Clipper:
        """A sink for output of any length, which keeps the whole beside the log."""

    async def shell(self, command: str, output: Clipper, timeout: float) -> Exit:
        """Run a command line. Nothing that it starts outlives the call."""

    def hints(self, output: str) -> list[str]:
        """What in the output of the call's command looks like the sandbox's doing."""

    def record(self, data: Payload) -> None:
        """Add an event to the session's log."""


class Arguments(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Base of a tool's arguments. A misspelt name is an error, not a silent default."""


class Nothing(Arguments, frozen=True):
    pass


@dataclass(frozen=True)
class Tool(Generic[A, V]):
    name: str
    description: str
    arguments: type[A]
    value: type[V]
    run: Callable[[A, Context], Awaitable[V]]
    render: Callable[[V], str]
    effect: Effect = "irreversible"
    version: int = 1  # of the value's shape
    group: str | None = None  # by which a role lists it
    concurrent: Callable[[A], bool] = lambda _: False  # the call may overlap with its like
    needs: Callable[[A, Files], Needs] = lambda *_: Needs()
    preview: Callable[[A, Files], str] | None = None  # for a person who is asked to approve it

    @cached_property
    def schema(self) -> ToolSchema:
        (root,), parts = msgspec.json.schema_components([self.arguments], ref_template="{name}")
        return ToolSchema(self.name, self.description, _inline(root, parts))

    def parse(self, text: str) -> A:
        """The model's raw arguments as typed ones. They are never guessed at or mended."""
        try:
            value = jsontext.decode(text)
        except ValueError as error:
            if jsontext.is_cut_short(text):
                raise ToolError(
                    "Your output was cut off inside this call's arguments, so it was not run. "
                    "Make the call again; if it is long, split the work into smaller calls."
                ) from None
            raise ToolError(f"The arguments are not valid JSON: {error}.") from None
        if isinstance(value, dict):  # models write null for "not given"
            value = {name: item for name, item in value.items() if item is not None}
        try:
            return msgspec.json.decode(jsontext.encode(value), type=self.arguments, strict=False)
        except msgspec.ValidationError as error:
            names = ", ".join(self.schema.parameters["properties"]) or "no arguments"
            raise ToolError(f"Bad arguments: {error}. `{self.name}` takes {names}.") from None


AnyTool = Tool[Any, Any]


def _inline(schema: Any, parts: dict[str, Any]) -> Any:
    """A schema without `$ref`s, which several model servers cannot follow."""
    if isinstance(schema, list):
        return [_inline(item, parts) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        target = {key: item for key, item in parts[schema["$ref"]].items() if key != "title"}
        schema = target | {key: item for key, item in schema.items() if key != "$ref"}
    return {key: _inline(item, parts) for key, item in schema.items()}

"""A tool takes arguments and gives a JSON value. A pure renderer makes the model's text from it.

The value is logged beside the text, so a later reader can render it again or assert on it. A
tool reaches the world only through the context that it is handed.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, Protocol, TypeVar, cast

import msgspec
from msgspec import Struct

from wakeline.events import jsontext
from wakeline.events.vocabulary import ApprovalDecided, Payload, ToolSchema
from wakeline.projections.instructions import Provenance
from wakeline.tools.system.clipper import Clipper
from wakeline.tools.system.files import Files
from wakeline.tools.system.freshness import Freshness
from wakeline.tools.system.processes import Exit
from wakeline.tools.system.readonly import ReadOnlyFiles
from wakeline.tools.system.shell.facts import CommandFacts

A = TypeVar("A")
V = TypeVar("V")
S = TypeVar("S")

# What a call can do at worst: look, change the workspace, or something that cannot be undone.
Effect = Literal["read", "workspace", "irreversible"]

FilePath = Annotated[
    str, msgspec.Meta(description="Absolute, or relative to the working directory.")
]


class ToolError(Exception):
    """A failure that the model should hear about in these words, with what to do instead."""


class Interrupted(asyncio.CancelledError):
    """A cancellation that carries the text for the call's result."""


class Needs(Struct, frozen=True):
    """What one call is about to touch. The gate decides on this, and on the tool's effect."""

    reads: Sequence[Path] = ()  # real paths
    writes: Sequence[Path] = ()
    aliases: Sequence[Path] = ()  # the same files as they were named, before links
    command: CommandFacts | None = None
    hosts: Sequence[str] = ()
    policies: Sequence[str] = ()  # further names whose policies hold, the most specific first
    loads: str | None = None  # the name of the skill or the template that it uses
    person: str | None = None  # a question that no rule may answer
    person_rule: str = "workflow:human"  # the rule that is logged as asking it


def reading(files: Files, name: str) -> Needs:
    return Needs(reads=[files.resolve(name)], aliases=[files.cwd / name])


def writing(files: Files, name: str) -> Needs:
    return Needs(writes=[files.resolve(name, creates=True)], aliases=[files.cwd / name])


class ToolContext(Protocol):
    """One call's view of its session. Cancellation arrives as `asyncio.CancelledError`."""

    @property
    def cwd(self) -> Path: ...

    @property
    def call_id(self) -> str: ...


class Context(ToolContext, Protocol):
    """The wider context that the built-in tools use. It is not part of the offered API."""

    @property
    def files(self) -> Files: ...

    @property
    def freshness(self) -> Freshness: ...

    @property
    def read_only(self) -> ReadOnlyFiles: ...

    @property
    def output_schema(self) -> Any:
        """The JSON Schema that the output of the session's task must fit, or None."""

    @property
    def approval(self) -> ApprovalDecided:
        """The answer that let the call run. Only a call that needs a person is sure to have one."""

    def service(self, kind: type[S]) -> S:
        """The session's implementation of a protocol that a tool declares, such as `Children`."""

    def provenance(self) -> Provenance | None:
        """The instruction files that the session has loaded."""

    def attach(self, image: bytes, name: str | None = None) -> None:
        """Add a PNG, JPEG, WebP or GIF image to the call's result, after its text.

        A large one is scaled down.
        """

    def report_progress(self, text: str) -> None:
        """Show a line to a person who is watching the call. It is not logged."""

    def masking(self) -> Callable[[str], str]:
        """Return a function that hides the secrets of protected files and of the environment."""

    def clipper(self) -> Clipper:
        """A sink for output of any length, which keeps the whole beside the log."""

    async def shell(self, command: str, output: Clipper, timeout: float) -> Exit:
        """Run a command line. Nothing that it starts outlives the call."""

    def start_job(self, command: str) -> str:
        """Run a command line in the background, and return the job's id."""

    def hints(self, output: str) -> list[str]:
        """Explanations for the errors in a command's output that the sandbox may have caused."""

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
    arguments: type[A] | dict[str, Any]  # a type, or a JSON Schema that the tool checks itself
    value: type[V]
    run: Callable[[A, Context], Awaitable[V]]
    render: Callable[[V], str]
    effect: Effect = "irreversible"
    version: int = 1  # of the value's shape
    group: str | None = None  # by which a role lists it
    concurrent: Callable[[A], bool] = lambda _: False  # it may overlap with calls of this tool
    needs: Callable[[A, Files], Needs] = lambda *_: Needs()
    preview: Callable[[A, Files], str] | None = None  # for a person who is asked to approve it
    writes_anywhere: bool = (
        False  # It may change files of the workspace that `needs` does not list.
    )
    follows: str | None = None  # a tool whose policies and filters hold for this one too
    deferred: bool = False  # It is offered only once a search has found it.

    @cached_property
    def schema(self) -> ToolSchema:
        parameters = self.arguments
        if not isinstance(parameters, dict):
            parameters = _schema_of(parameters)
        return ToolSchema(self.name, self.description, parameters)

    def parse(self, text: str) -> A:
        """Convert the model's raw arguments. Bad ones are refused, and never guessed at."""
        try:
            value = jsontext.decode(text)
        except ValueError as error:
            if jsontext.is_cut_short(text):
                raise ToolError(
                    "Your output was cut off inside this call's arguments, so it was not run. "
                    "Make the call again; if it is long, split the work into smaller calls."
                ) from None
            raise ToolError(f"The arguments are not valid JSON: {error}.") from None
        parameters = self.schema.parameters
        shape: Any = dict if isinstance(self.arguments, dict) else self.arguments
        if isinstance(value, dict) and shape is not dict:  # models write null for "not given"
            required = parameters.get("required", ())
            value = {k: item for k, item in value.items() if item is not None or k in required}
        try:
            return cast(A, msgspec.json.decode(jsontext.encode(value), type=shape, strict=False))
        except msgspec.ValidationError as error:
            names = ", ".join(parameters.get("properties", ())) or "no arguments"
            raise ToolError(f"Bad arguments: {error}. `{self.name}` takes {names}.") from None


AnyTool = Tool[Any, Any]


def define(
    description: str, render: Callable[[Any], str] = str, **fields: Any
) -> Callable[[Callable[[A, Context], Awaitable[V]]], Tool[A, V]]:
    """Turn a function into a tool of the same name. Its annotations give the two types."""

    def make(run: Callable[[A, Context], Awaitable[V]]) -> Tool[A, V]:
        arguments, _, value = run.__annotations__.values()
        return Tool(run.__name__, description, arguments, value, run, render, **fields)

    return make


def _schema_of(arguments: type) -> dict[str, Any]:
    """Several model servers cannot follow a `$ref`, so only a recursive type keeps one."""
    (root,), parts = msgspec.json.schema_components([arguments])
    recursive: set[str] = set()

    def inline(schema: Any, inside: tuple[str, ...]) -> Any:
        if isinstance(schema, list):
            return [inline(item, inside) for item in schema]
        if not isinstance(schema, dict):
            return schema
        if isinstance(reference := schema.get("$ref"), str):
            if (name := reference.rpartition("/")[2]) in inside:
                recursive.add(name)
                return schema
            target = {key: item for key, item in parts[name].items() if key != "title"}
            schema = target | {key: item for key, item in schema.items() if key != "$ref"}
            inside += (name,)
        return {key: inline(item, inside) for key, item in schema.items()}

    inlined: dict[str, Any] = inline(root, ())
    return inlined | {"$defs": parts} if recursive else inlined

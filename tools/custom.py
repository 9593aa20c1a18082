"""Tools made from typed functions, given by a program or installed by a package."""

import asyncio
import inspect
import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, get_args, get_type_hints, overload

import msgspec

from wakeline.events import jsontext
from wakeline.events.errors import UsageError
from wakeline.tools.contract import AnyTool, Arguments, Effect, Tool, ToolContext, ToolError

F = TypeVar("F", bound=Callable[..., Any])

_MARK = "__wakeline_tool__"


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(
    *,
    effect: Effect = "irreversible",
    render: Callable[[Any], str] | None = None,
    name: str | None = None,
    version: int = 1,
) -> Callable[[F], F]: ...
def tool(
    function: F | None = None,
    /,
    *,
    effect: Effect = "irreversible",
    render: Callable[[Any], str] | None = None,
    name: str | None = None,
    version: int = 1,
) -> F | Callable[[F], F]:
    """Make a typed function a tool. It can still be called as before.

    Its docstring is the description and its parameters are the arguments, but for one typed
    `ToolContext`, which is handed in. `effect` is its class: an `irreversible` tool needs approval.
    """
    if effect not in get_args(Effect):
        raise ValueError(f"effect must be one of {', '.join(get_args(Effect))}, not {effect!r}")

    def mark(target: F) -> F:
        setattr(target, _MARK, _build(target, name or target.__name__, effect, render, version))
        return target

    return mark if function is None else mark(function)


def tools_of(functions: Iterable[Any], taken: Iterable[str]) -> dict[str, AnyTool]:
    made: dict[str, AnyTool] = {}
    for function in functions:
        found: AnyTool | None = getattr(function, _MARK, None)
        if found is None:
            raise UsageError(f"{function!r} is not a tool; decorate it with @wakeline.tool")
        if found.name in made or found.name in taken:
            raise UsageError(f"there are two tools named `{found.name}`; rename one")
        made[found.name] = found
    return made


def _build(
    function: Callable[..., Any],
    name: str,
    effect: Effect,
    render: Callable[[Any], str] | None,
    version: int,
) -> AnyTool:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise ValueError(f"providers refuse a tool named {name!r}; use letters, digits, _ and -")
    hints = get_type_hints(function, include_extras=True)
    fields: list[Any] = []
    wants_context = []
    for parameter in inspect.signature(function).parameters.values():
        named = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        if not named or parameter.name not in hints:
            raise TypeError(
                f"the parameter `{parameter}` of the tool `{name}` needs a name and a type"
            )
        if hints[parameter.name] is ToolContext:
            wants_context.append(parameter.name)
        else:
            default = () if parameter.default is parameter.empty else (parameter.default,)
            fields.append((parameter.name, hints[parameter.name], *default))

    async def run(arguments: Any, context: ToolContext) -> Any:
        given = msgspec.structs.asdict(arguments) | dict.fromkeys(wants_context, context)
        if inspect.iscoroutinefunction(function):
            returned = await function(**given)
        else:
            returned = await asyncio.to_thread(_without_exiting, function, given)
        # The renderer gets now just what it will get from the log later.
        return msgspec.convert(msgspec.to_builtins(returned), value)

    shape = msgspec.defstruct(name, fields, bases=(Arguments,), kw_only=True, frozen=True)
    description = inspect.getdoc(function) or name
    value = hints.get("return", Any)
    made: AnyTool = Tool(
        name,
        description,
        shape,
        value,
        run,
        render or jsontext.as_text,
        effect,
        version,
        writes_anywhere=effect != "read",
    )
    made.schema  # noqa: B018  # a type that JSON cannot carry fails here, and not in mid-session
    return made


def _without_exiting(function: Callable[..., Any], given: dict[str, Any]) -> Any:
    try:
        return function(**given)
    except SystemExit as leaving:  # as argparse does
        raise ToolError(f"The tool exited with {leaving.code!r}.") from None

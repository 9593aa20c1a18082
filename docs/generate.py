"""Writes the references that come from the code: `make docs`."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import typer

from wakeline.cli import app
from wakeline.events import vocabulary as v

_NOTE = "<!-- Written by `make docs`. -->\n"


def cli() -> Iterator[str]:
    yield f"# Command line\n\n{_NOTE}"
    yield "[Sessions](../guides/sessions.md) has the exit codes."
    commands: Any = getattr(typer.main.get_command(app.build()), "commands", {})
    for group, names in app.GROUPS.items():
        yield f"\n## {group}"
        for name in names.split():
            yield from _command(name, commands[name])


def _command(name: str, command: Any) -> Iterator[str]:
    if hasattr(command, "commands"):
        for word, inner in command.commands.items():
            yield from _command(f"{name} {word}", inner)
        return
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    usage = [p.metavar if p.required else f"[{p.metavar}]" for p in arguments]
    yield f"\n### {name}\n\n`{' '.join(['wakeline', name, *usage])}`\n"
    yield f"{command.help}\n\n| | |\n|---|---|"
    yield from (f"| `{_spelt(p)}` | {_cell(p.help or '')} |" for p in command.params)


def _spelt(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return str(parameter.metavar)
    value = "" if parameter.is_flag else f" {parameter.metavar or parameter.name.upper()}"
    return _cell(", ".join(parameter.opts) + value)


def events() -> Iterator[str]:
    yield f"# Events\n\n{_NOTE}"
    yield "The keys of `data` that wakeline reads or writes; `?` marks one that may be absent."
    yield "See also [the log](log.md)."
    for heading, is_ours in (("dsh's", False), (f"Wakeline's, under `{v.OWN_PREFIX}`", True)):
        yield f"\n## {heading}\n\n| Type | Meaning | Keys |\n|---|---|---|"
        for name, payload in v.PAYLOADS.items():
            if name.startswith(v.OWN_PREFIX) == is_ours:
                meaning = " ".join((inspect.getdoc(payload) or "").split())
                fields = msgspec.structs.fields(payload)
                keys = ", ".join(
                    f"`{f.encode_name}{'' if f.required or is_ours else '?'}`" for f in fields
                )
                yield f"| `{name.removeprefix(v.OWN_PREFIX)}` | {_cell(meaning)} | {keys} |"


def _cell(text: str) -> str:
    return text.replace("|", "\\|")


def pages() -> dict[Path, str]:
    folder = Path(__file__).parent
    lines = {"reference/cli.md": cli(), "internals/events.md": events()}
    return {folder / name: "\n".join(page) + "\n" for name, page in lines.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)

"""Writes the references that come from the code: `make docs`."""

import inspect
import textwrap
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import typer

from wakeline.cli import app
from wakeline.events import vocabulary as v

_NOTE = "<!-- Written by `make docs`. -->\n"
_CLI_INTRODUCTION = """\
This page lists every command and option, as `wakeline COMMAND --help` does.
[Sessions](../guides/sessions.md) lists the exit codes.

## Shell completion

Run `wakeline --install-completion` in bash, zsh or fish, and then open a new terminal. Tab then
completes commands, options, their choices, paths and the ids of recent sessions.

| Shell | The script is saved as | Startup file that is edited |
|---|---|---|
| bash | `~/.bash_completions/wakeline.sh` | `~/.bashrc` |
| zsh | `~/.zfunc/_wakeline` | `~/.zshrc` |
| fish | `~/.config/fish/completions/wakeline.fish` | None |

`wakeline --show-completion` prints the script instead, so that you can install it yourself.

- `wakeline` must be on your `PATH`.
- An option's value completes after a space (`--gate a`), but not after `=`.
- In a new zsh, the first Tab only loads the script. To avoid that, add `source ~/.zfunc/_wakeline`
  at the end of `~/.zshrc`.

## Common arguments and options

These mean the same in every command that lists them under "Common".
"""
_EVENTS_INTRODUCTION = """\
This page lists each type of event in [a session's log](log.md), with the keys of its `data` that
wakeline reads or writes. A `?` marks a key that may be absent. The log uses the format of DeepSeek
Harness (dsh), and wakeline adds event types of its own."""
_TABLE = "| Name | Meaning |\n|---|---|"


def cli() -> Iterator[str]:
    root: Any = typer.main.get_command(app.build())
    groups = {
        group: dict(pair for name in names.split() for pair in _leaves(name, root.commands[name]))
        for group, names in app.GROUPS.items()
    }
    rows = Counter(_row(p) for group in groups.values() for c in group.values() for p in c.params)
    common = {row for row, uses in rows.items() if uses >= 3}
    yield f"# Command line\n\n{_NOTE}\n{_CLI_INTRODUCTION}\n{_TABLE}"
    yield from sorted(common)
    for group, commands in groups.items():
        yield f"\n## {group}"
        for name, command in commands.items():
            yield from _command(name, command, common)


def _leaves(name: str, command: Any) -> Iterator[tuple[str, Any]]:
    if hasattr(command, "commands"):
        for word, inner in command.commands.items():
            yield from _leaves(f"{name} {word}", inner)
    else:
        yield name, command


def _command(name: str, command: Any, common: set[str]) -> Iterator[str]:
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    usage = [p.metavar if p.required else f"[{p.metavar}]" for p in arguments]
    yield f"\n### {name}\n\n`{' '.join(['wakeline', name, *usage])}`\n"
    defaults = [
        f"`{p.metavar if p in arguments else p.opts[0]}` is `{p.default}` by default."
        for p in command.params
        if p.show_default and p.default and type(p.default) in (str, int)
    ]
    yield _wrapped(" ".join([command.help, *defaults]))
    if own := [_row(p) for p in command.params if _row(p) not in common]:
        yield "\n".join(["", _TABLE, *own])
    if shared := [p for p in command.params if _row(p) in common]:
        names = (p.metavar if p in arguments else p.opts[0] for p in shared)
        yield "\n" + _wrapped(f"Common: {', '.join(f'`{name}`' for name in names)}.")


def _wrapped(text: str) -> str:
    return textwrap.fill(" ".join(text.split()), 100, break_on_hyphens=False)


def _row(parameter: Any) -> str:
    return f"| `{_spelt(parameter)}` | {_cell(parameter.help)} |"


def _spelt(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return _cell(parameter.metavar)
    value = "" if parameter.is_flag else f" {parameter.metavar or parameter.name.upper()}"
    return _cell(", ".join(parameter.opts) + value)


def events() -> Iterator[str]:
    yield f"# Events\n\n{_NOTE}"
    yield _EVENTS_INTRODUCTION
    ours = f"Wakeline's own events, whose types start with `{v.OWN_PREFIX}`"
    for heading, is_ours in (("Events shared with dsh", False), (ours, True)):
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

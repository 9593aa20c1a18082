"""The commands that set wakeline up and look after it."""

from pathlib import Path
from typing import Annotated

from typer import Option

from wakeline.cli import options, terminal

_STYLES: dict[str, terminal.Style] = {"ok": "green", "warning": "yellow", "error": "red"}


def init(json: options.Json = False) -> int:
    """Write a commented .wakeline/ for this project, and trust it."""
    from wakeline.runtime.config import project

    return _list("wrote", project.initialize(*_places()), json)


def trust(json: options.Json = False) -> int:
    """Accept this project's .wakeline/ as it is now. Read it first: it can loosen every gate."""
    from wakeline.runtime.config import project

    return _list("trusted", project.pin(*_places()), json)


def config(trust: options.Trust = False, json: options.Json = False) -> int:
    """Print the settings in effect here, and where each came from."""
    import msgspec

    from wakeline.events import jsontext
    from wakeline.runtime.config import loader
    from wakeline.runtime.config.trust import Untrusted

    home, workspace = _places()
    try:
        loaded = loader.load(home, workspace, trusted=trust)
    except Untrusted as error:
        terminal.note(f"left out: {error}", "yellow")
        loaded = loader.load(home, None)
    secrets = [text for p in loaded.config.providers.values() for text in p.literal_secrets]
    settings = [
        (key, "[masked]" if value in secrets else value)
        for key, value in loader.flatten(msgspec.to_builtins(loaded.config))
    ]
    settings += [
        (("roles", name), role if json else role.tools) for name, role in loaded.roles.items()
    ]
    if json:
        rows = {".".join(k): {"value": value, "source": loaded.origin(*k)} for k, value in settings}
        terminal.print_json(rows)
        return 0
    for key, value in settings:
        origin = loaded.origin(*key)
        if key[0] != "providers" or origin != loader.BUILT_IN or key[-1] == "base_url":
            setting = f"{'.'.join(key)}: {jsontext.encode(value).decode()}"
            terminal.out(f"{setting:64} # {origin}", "dim" if origin == loader.BUILT_IN else None)
    return 0


def doctor(
    live: Annotated[
        bool, Option("--live", help="Also make a few small requests to the model, which may cost.")
    ] = False,
    model: options.Model = None,
    trust: options.Trust = False,
    json: options.Json = False,
) -> int:
    """Check the config, models, keys, sandbox and store."""
    from wakeline.runtime.doctor.checks import Check, examine

    checks: list[Check] = []

    def report(check: Check) -> None:
        checks.append(check)
        if not json:
            terminal.out(f"{check.status:8} {check.name:12} {check.message}", _STYLES[check.status])

    for check in examine(*_places(), trusted=trust, model=model):
        report(check)
    if live and not any(c.status == "error" and c.name in ("config", "model") for c in checks):
        import asyncio

        from wakeline.runtime.doctor.live import try_model

        asyncio.run(try_model(*_places(), trust, model, report))
    if json:
        terminal.print_json({"checks": checks})
    return int(any(check.status == "error" for check in checks))


def clean(json: options.Json = False) -> int:
    """Remove the worktrees and temp folders of finished sessions, unless they hold unsaved work."""
    from wakeline.events.store import home
    from wakeline.runtime.host import clean as cleaning

    results = list(cleaning.clean(home()))
    if json:
        terminal.print_json(results)
        return 0
    for result in results:
        reason = result.kept_because
        terminal.out(f"kept {result.path}: {reason}" if reason else f"removed {result.path}")
    if not results:
        terminal.note("nothing to clean", "dim")
    return 0


def _places() -> tuple[Path, Path]:
    from wakeline.events.store import home
    from wakeline.tools.system.files import workspace_of

    return home(), workspace_of(Path.cwd())


def _list(verb: str, files: list[Path], as_json: bool) -> int:
    if as_json:
        terminal.print_json({"files": [str(path) for path in files]})
    else:
        terminal.out("\n".join(f"{verb} {path}" for path in files) or "no project files to trust")
    return 0

"""`wakeline doctor`"""

from typing import Annotated

from typer import Option

from wakeline.cli import options, project, terminal

_STYLES: dict[str, terminal.Style] = {"ok": "green", "warning": "yellow", "error": "red"}


def doctor(
    live: Annotated[
        bool,
        Option("--live", help="Also send a few small requests to the model. They may cost money."),
    ] = False,
    model: options.Model = None,
    trust: options.Trust = False,
    json: options.Json = False,
) -> int:
    """Check your setup, and explain how to fix problems.

    This checks the config, models, API keys, sandbox, extensions and session storage.
    """
    from wakeline.runtime.doctor.check import Check
    from wakeline.runtime.doctor.checks import examine

    checks: list[Check] = []

    def report(check: Check) -> None:
        checks.append(check)
        if not json:
            terminal.out(f"{check.status:8} {check.name:12} {check.message}", _STYLES[check.status])

    for check in examine(*project.places(), trusted=trust, model=model):
        report(check)
    if live and not any(c.status == "error" and c.name in ("config", "model") for c in checks):
        import asyncio

        from wakeline.runtime.doctor.live import try_model

        asyncio.run(try_model(*project.places(), trust, model, report))
    if json:
        terminal.print_json({"checks": checks})
    return int(any(check.status == "error" for check in checks))

"""Decides how a worker ended, from both its own output and its exit code."""

import re

from wakeline.events.vocabulary import WorkerStatus
from wakeline.tools.workers.base import Cli

_NOT_THE_BRIEF = "the brief is not at fault, so do not rewrite it or send it again"
_LOGIN = re.compile(
    r"(?i)\b40[13]\b|not logged in|/login|authenticat|unauthorized|api.?key|credential"
    r"|token (has )?expired"
)
_SANDBOX = re.compile(
    r"(?i)bwrap:|bubblewrap|landlock|read-only file system|EROFS|operation not permitted|sandbox"
)
_NO_NESTING = re.compile(r"(?m)^[ \t]*bwrap: ")


def status_of(cli: Cli, exit_code: int | None) -> WorkerStatus:
    """Return the status of a worker that ended by itself."""
    return "COMPLETED" if exit_code == 0 and cli.reading.finished else "FAILED"


def error_of(cli: Cli, status: WorkerStatus, exit_code: int | None, output: str) -> str | None:
    """Return the error message, in the CLI's own words if it gave any."""
    if status == "COMPLETED":
        return None
    if cli.reading.error or status != "FAILED":
        return cli.reading.error and str(cli.reading.error)  # an event may have any shape
    if exit_code == 0:
        return "it exited without a record of having finished"
    return " | ".join(output.split("\n")[-3:])[-500:] or None


def hints(cli: Cli, status: WorkerStatus, error: str | None, output: str) -> list[str]:
    if _NO_NESTING.search(output) or _SANDBOX.search(error or ""):
        return [f"a sandbox stopped it; {_NOT_THE_BRIEF}. The user should run `wakeline doctor`."]
    if status == "ERROR":
        return [f"it could not be started; {_NOT_THE_BRIEF}. Use another worker, or tell the user."]
    if _LOGIN.search(error or ""):
        return [f"it is not logged in; {_NOT_THE_BRIEF}. The user has to {cli.LOGIN}."]
    if status == "TIMEOUT":
        return [
            "it was stopped at its deadline, and its work may be half done. Look before going on."
        ]
    return []

"""Errors for people to read. Each message is one line with the cause and the remedy."""


class WakelineError(Exception):
    """Something went wrong that is not a bug. The CLI prints it and exits 1."""


class UsageError(WakelineError):
    """Bad arguments or config, or an unknown session. The CLI exits 2."""


class Conflict(UsageError):
    """The request is valid, but conflicts with the current state."""


class NotFound(UsageError):
    """Nothing in the store goes by that name."""


class SessionBusy(Conflict):
    """Another process holds the session's lock."""


class LogWriteError(WakelineError):
    """A batch did not reach the log, so the session cannot continue."""


class LogLost(LogWriteError):
    """Another program deleted, replaced or truncated an open log, or another host took it."""


def describe(error: WakelineError | OSError) -> str:
    """Return the line that a user is shown."""
    if isinstance(error, WakelineError):
        return str(error)
    return f"{error.filename or 'system error'}: {error.strerror}"

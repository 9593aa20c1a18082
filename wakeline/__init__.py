"""Wakeline: an event-sourced runtime for coding agents.

The offered API is what `__all__` lists here and in `wakeline.testing`. Every other name is
internal and may change.
"""

__version__ = "0.2.0"

TYPE_CHECKING = False  # importing `typing` would slow every start
if TYPE_CHECKING:
    from wakeline.events.errors import WakelineError
    from wakeline.events.vocabulary import Event
    from wakeline.projections.summary import Summary
    from wakeline.python_api import resume, run
    from wakeline.replay.log import Log, open_log
    from wakeline.tools.contract import ToolContext, ToolError
    from wakeline.tools.custom import tool

__all__ = [
    "Event",
    "Log",
    "Summary",
    "ToolContext",
    "ToolError",
    "WakelineError",
    "__version__",
    "open_log",
    "resume",
    "run",
    "tool",
]

_HOMES = {
    "Event": "events.vocabulary",
    "Log": "replay.log",
    "Summary": "projections.summary",
    "ToolContext": "tools.contract",
    "ToolError": "tools.contract",
    "WakelineError": "events.errors",
    "open_log": "replay.log",
    "resume": "python_api",
    "run": "python_api",
    "tool": "tools.custom",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'wakeline' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"wakeline.{_HOMES[name]}"), name)

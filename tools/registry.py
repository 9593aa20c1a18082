"""The built-in tools, with those that installed packages offer under `wakeline.tools`."""

import os
import sys
from contextlib import suppress
from dataclasses import replace
from functools import cache

from wakeline.events.errors import UsageError
from wakeline.tools.catalog import TOOLS
from wakeline.tools.contract import AnyTool

ENTRY_POINT = "wakeline.tools"
INSTALLED = "installed"  # their group


def available() -> dict[str, AnyTool]:
    return TOOLS | _installed()


@cache
def _installed() -> dict[str, AnyTool]:
    if not _any_declared():
        return {}
    from importlib.metadata import entry_points

    from wakeline.tools.custom import tools_of

    functions = []
    for entry in sorted(entry_points(group=ENTRY_POINT), key=lambda entry: entry.name):
        try:
            functions.append(entry.load())
        except Exception as error:
            raise UsageError(
                f"the installed tool {entry.value} does not load ({error!r}); fix or uninstall it"
            ) from None
    return {
        name: replace(tool, group=INSTALLED) for name, tool in tools_of(functions, TOOLS).items()
    }


def _any_declared() -> bool:
    """A tenth of what `importlib.metadata` takes to find that there is none."""
    for folder in sys.path:
        with suppress(OSError):
            for name in os.listdir(folder or "."):
                if name.endswith((".dist-info", ".egg-info")):
                    path = os.path.join(folder, name, "entry_points.txt")
                    with suppress(OSError), open(path, "rb") as file:
                        if f"[{ENTRY_POINT}]".encode() in file.read():
                            return True
    return False

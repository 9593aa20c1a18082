"""Lists the built-in tools, and those that installed packages offer under `wakeline.tools`."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache

from wakeline.events.errors import UsageError
from wakeline.tools.builtin import asking, jobs, nodes, runs, subagents
from wakeline.tools.builtin.bash import BASH
from wakeline.tools.builtin.memory.tool import RECALL, REMEMBER
from wakeline.tools.builtin.read import READ
from wakeline.tools.builtin.read_image import READ_IMAGE
from wakeline.tools.builtin.search import GLOB, GREP
from wakeline.tools.builtin.skill import SKILL
from wakeline.tools.builtin.todo import TODO_WRITE
from wakeline.tools.builtin.web.tool import WEB_FETCH
from wakeline.tools.builtin.write import EDIT, WRITE
from wakeline.tools.contract import AnyTool
from wakeline.tools.sightline.tool import SIGHTLINE
from wakeline.tools.workers.tool import DISPATCH

ENTRY_POINT = "wakeline.tools"
INSTALLED = "installed"  # their group

# The order is the one in which a model is offered them.
_BUILT_IN: tuple[AnyTool, ...] = (
    *(READ, GLOB, GREP, WRITE, EDIT, BASH, TODO_WRITE, SIGHTLINE, WEB_FETCH, REMEMBER, RECALL),
    READ_IMAGE,
    SKILL,
    *(*jobs.TOOLS, *subagents.TOOLS, DISPATCH, *runs.TOOLS, nodes.FINISH, nodes.HUMAN),
    *asking.TOOLS,
)
TOOLS = {tool.name: tool for tool in _BUILT_IN}

_NAMES_IN_0_1_0 = """
    read glob grep write edit bash todo_write sightline web_fetch remember recall subagent
    list_subagent_templates list_subagents message_subagent interrupt_subagent delete_subagent
    ask_parent dispatch_worker start_workflow list_runs run_status steer_run cancel_run finish human
"""
# The tools of the first release. Never add to them: users may have taken any other name.
ORIGINAL = frozenset(_NAMES_IN_0_1_0.split())


def available() -> dict[str, AnyTool]:
    return TOOLS | _installed()


def built_in_names(tools: Mapping[str, AnyTool]) -> tuple[str, ...]:
    """Return the names of the built-in tools that no tool of the user's has replaced."""
    return tuple(tool.name for tool in _BUILT_IN if tools.get(tool.name) is tool)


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
        name: replace(tool, group=INSTALLED) for name, tool in tools_of(functions, ORIGINAL).items()
    }


def _any_declared() -> bool:
    """This takes a tenth of the time that `importlib.metadata` needs to find none."""
    for folder in sys.path:
        with suppress(OSError):
            for name in os.listdir(folder or "."):
                if name.endswith((".dist-info", ".egg-info")):
                    path = os.path.join(folder, name, "entry_points.txt")
                    with suppress(OSError), open(path, "rb") as file:
                        if f"[{ENTRY_POINT}]".encode() in file.read():
                            return True
    return False

"""The built-in tools, in the order in which a model is offered them."""

from wakeline.tools.builtin import nodes, runs, subagents
from wakeline.tools.builtin.bash import BASH
from wakeline.tools.builtin.memory.tool import RECALL, REMEMBER
from wakeline.tools.builtin.read import READ
from wakeline.tools.builtin.search import GLOB, GREP
from wakeline.tools.builtin.todo import TODO_WRITE
from wakeline.tools.builtin.web.tool import WEB_FETCH
from wakeline.tools.builtin.write import EDIT, WRITE
from wakeline.tools.contract import AnyTool
from wakeline.tools.sightline.tool import SIGHTLINE
from wakeline.tools.workers.tool import DISPATCH

_ALL: tuple[AnyTool, ...] = (
    READ,
    GLOB,
    GREP,
    WRITE,
    EDIT,
    BASH,
    TODO_WRITE,
    SIGHTLINE,
    WEB_FETCH,
    REMEMBER,
    RECALL,
    *subagents.TOOLS,
    DISPATCH,
    *runs.TOOLS,
    nodes.FINISH,
    nodes.HUMAN,
)

TOOLS = {tool.name: tool for tool in _ALL}

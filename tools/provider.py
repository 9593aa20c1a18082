"""A provider supplies a session's tools, and lives for as long as the session is open."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from wakeline.tools.contract import AnyTool


class ToolProvider(Protocol):
    async def start(self) -> None:
        """Get ready, before the session's first request."""
        return

    async def update(self, is_needed: bool) -> None:
        """Bring the tools up to date before a step. `is_needed` says that a call lacks its tool."""
        return

    def tools(self) -> Sequence[AnyTool]:
        """The tools that it has now. This is asked at every step, so it must be quick."""

    def instructions(self) -> str:
        """What the model should know about the tools, besides their descriptions."""
        return ""

    async def aclose(self) -> None:
        """Release whatever `start` and the calls have acquired."""
        return


class FixedTools(ToolProvider):
    """A provider whose tools never change and hold no resources, as the built-in ones do."""

    def __init__(self, tools: Iterable[AnyTool]) -> None:
        self._tools = tuple(tools)

    def tools(self) -> Sequence[AnyTool]:
        return self._tools

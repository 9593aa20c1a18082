"""A session's tools, from all of its providers."""

from collections.abc import Sequence

from wakeline.projections.state import State
from wakeline.runtime.policy.tools import ToolPolicy, is_offered
from wakeline.tools.contract import AnyTool
from wakeline.tools.provider import ToolProvider


class Toolset:
    def __init__(self, providers: Sequence[ToolProvider], policy: ToolPolicy) -> None:
        self.providers = providers
        self._policy = policy
        self._supplied: list[tuple[AnyTool, ...]] = []
        self._allowed: dict[str, AnyTool] = {}

    async def update(self, is_needed: bool = False) -> None:
        for provider in self.providers:
            await provider.update(is_needed)

    def instructions(self) -> str:
        return "\n\n".join(filter(None, (provider.instructions() for provider in self.providers)))

    def allowed(self) -> dict[str, AnyTool]:
        """If two providers have a tool of one name, the earlier provider's is used."""
        if (supplied := [tuple(provider.tools()) for provider in self.providers]) != self._supplied:
            self._supplied, self._allowed = supplied, {}
            for tools in supplied:
                for tool in filter(self._policy.allows, tools):
                    self._allowed.setdefault(tool.name, tool)
        return self._allowed

    def offered(self, state: State) -> dict[str, AnyTool]:
        tools, audience = self.allowed().items(), self._policy.audience
        return {
            n: tool for n, tool in tools if is_offered(tool, state) and audience.has(tool, state)
        }

    def accepted(self, state: State) -> dict[str, AnyTool]:
        """A parked step keeps the tools of its request, although its new host may offer fewer.

        A deferred tool can be called without a search.
        """
        settings, allowed = state.activity.settings, self.allowed()
        sent = {tool.name for tool in (settings and settings.tools) or ()}
        more = {name: tool for name, tool in allowed.items() if name in sent or tool.deferred}
        return self.offered(state) | more

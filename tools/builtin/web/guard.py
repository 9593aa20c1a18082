"""Decides which hosts and addresses a fetch may reach."""

from collections.abc import Sequence
from dataclasses import dataclass

from wakeline.tools.contract import ToolError
from wakeline.tools.system.network.addresses import Resolver, look_up, may_connect
from wakeline.tools.system.shell.hosts import is_allowed


@dataclass(frozen=True)
class Guard:
    networks: Sequence[Sequence[str]]  # the role's hosts and each ancestor's; all have to agree
    resolve: Resolver = look_up
    restricted: Sequence[str] = ()  # A rule denies or asks about these, so no redirect leads there.

    def allows(self, host: str) -> bool:
        return all(is_allowed(host, network) for network in self.networks)

    async def addresses(self, host: str) -> Sequence[str]:
        """Return a host's checked addresses.

        Connect to these, since the name may resolve differently the next time.
        """
        try:
            found = await self.resolve(host)
        except (OSError, UnicodeError) as error:
            raise ToolError(f"Cannot find the host {host}: {error}.") from None
        if may_connect(host, found, self.networks):
            return found
        raise ToolError(
            f"Refused: {host} is a loopback or private address, or resolves to one, which `*` "
            f"does not cover. The user can name {host} in `permissions.network`."
        )

"""How an exchange with a server fails. A message completes "The MCP server `x` ..."."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mcp.client.oauth import Challenge


class ServerError(Exception):
    """The request has not run, or the server has answered it with an error."""


class NoAnswer(ServerError):
    """The request was sent, and nobody knows whether it has run."""


class LoginNeeded(ServerError):
    def __init__(self, challenge: "Challenge | None") -> None:
        self.challenge = challenge
        self.scopes = challenge.scopes if challenge and challenge.insufficient_scope else ()
        super().__init__("needs more scopes" if self.scopes else "needs a sign-in")

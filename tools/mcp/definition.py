"""How to reach one MCP server. This is also the shape of an entry of `mcp_servers`."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

TOKEN_FOLDER = "mcp-tokens"  # in wakeline's home

Text = Annotated[str, Meta(min_length=1)]
Seconds = Annotated[float, Meta(gt=0, le=86_400)]
Transport = Literal["stdio", "http", "sse"]


class OAuth(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True, omit_defaults=True):
    """Most servers need none of this, since they register a client when it signs in."""

    client_id: Text | None = None
    client_secret: Text | None = None
    issuer: Text | None = None  # the authorization server that knows the client
    client_metadata_url: Text | None = None
    callback_port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    scopes: tuple[Text, ...] | None = None
    grant: Literal["authorization_code", "client_credentials"] = "authorization_code"

    def __post_init__(self) -> None:
        if self.client_secret and not (self.client_id and self.issuer):
            # Otherwise the MCP server could choose who gets the secret.
            raise ValueError("`client_secret` needs `client_id` and `issuer`")
        if self.grant == "client_credentials" and not self.client_secret:
            raise ValueError("the grant `client_credentials` needs `client_secret`")


class McpServer(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True, omit_defaults=True):
    """It has a `command` or a `url`. Making one with both or neither raises `ValueError`."""

    type: Transport | None = None  # By default, `command` means stdio and `url` means http.
    command: Text | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    url: Text | None = None
    headers: dict[str, str] = {}
    oauth: OAuth | None = None
    enabled: bool = True
    startup_timeout_sec: Seconds = 30
    timeout_sec: Seconds = 300  # for a call, since its start or its last report of progress

    def __post_init__(self) -> None:
        is_stdio = self.transport == "stdio"
        if self.enabled and not (self.command if is_stdio else self.url):
            needed = "`command`" if is_stdio else "`url`"
            raise ValueError(f"it needs {needed if self.type else '`command` or `url`'}")
        for key in ("url", "headers", "oauth") if is_stdio else ("command", "args", "env"):
            if getattr(self, key):
                raise ValueError(f"a server of type {self.transport} takes no `{key}`")

    @property
    def transport(self) -> Transport:
        return self.type or ("http" if self.url and not self.command else "stdio")

"""Signs in to servers with OAuth. Tokens are kept by a server's URL, and never by its name."""

from collections.abc import Sequence
from pathlib import Path

import httpx2
from mcp.client import oauth as sdk

from wakeline.events import disk
from wakeline.tools.mcp.definition import TOKEN_FOLDER, McpServer, OAuth
from wakeline.tools.mcp.transports import http_client

_USER = "local"


def applies_to(server: McpServer) -> bool:
    """A server whose definition has credentials gets those instead."""
    has_header = any(name.lower() == "authorization" for name in server.headers)
    return bool(server.url) and not (has_header or httpx2.URL(server.url or "").userinfo)


class Account:
    """The user's tokens for one server. A request with `auth` renews them, but asks nobody."""

    def __init__(self, server: McpServer, home: Path) -> None:
        assert server.url is not None
        self._url, self._given = server.url, server.oauth or OAuth()
        self._issuer = self._given.issuer
        disk.make_private_dirs(home / TOKEN_FOLDER)
        self._store = sdk.FileOAuthStore(home / TOKEN_FOLDER, encryption_key=None)
        app = sdk.OAuthApp(
            "wakeline",
            store=self._store,
            client_metadata_url=self._given.client_metadata_url,
            server_settings=self._settings,
            http_client_factory=http_client,
        )
        self.auth = app.auth(self._url, user_id=_USER)

    async def sign_in(self, challenge: sdk.Challenge | None, scopes: Sequence[str]) -> None:
        """Get new tokens, with `scopes` besides those that the server's `challenge` names."""
        if self._given.grant == "client_credentials":
            await self.auth.refresh()
            return
        if scopes:
            params = challenge.params if challenge else {}
            wanted = dict.fromkeys([*params.get("scope", "").split(), *scopes])
            params = params | {"error": "insufficient_scope", "scope": " ".join(wanted)}
            challenge = sdk.Challenge(server_url=self._url, params=params)
        await sdk.authorize_in_browser(self.auth, challenge)

    async def sign_out(self) -> bool:
        """Delete the tokens, and ask their issuer to revoke them. Returns whether any existed."""
        had_tokens = await self._bare_auth().get_tokens() is not None
        await self.auth.delete_tokens()
        return had_tokens

    async def _settings(self, _: sdk.AuthContext) -> sdk.ServerSettings:
        given, client = self._given, None
        if given.client_id:
            if self._issuer is None:
                self._issuer = (await self._bare_auth().discover()).authorization_server.issuer
            client = sdk.RegisteredClient(
                issuer=self._issuer, client_id=given.client_id, client_secret=given.client_secret
            )
        if given.grant == "client_credentials":
            scopes = given.scopes or ()
            return sdk.ServerSettings(client=client, grant=sdk.client_credentials, scopes=scopes)
        # A client that was registered beforehand has an address that cannot vary with the issuer.
        is_fixed = bool(client or given.client_metadata_url)
        path = "callback" if is_fixed else "{issuer_hash}/callback"
        port = given.callback_port
        return sdk.ServerSettings(
            client=client,
            issuer=self._issuer,
            scopes=given.scopes,
            redirect_uri=f"http://{'localhost' if port else '127.0.0.1'}:{port or 0}/{path}",
            allow_fixed_redirect_uri=is_fixed,
        )

    def _bare_auth(self) -> sdk.UserAuth:
        """It has none of the settings, so it can be used while those are worked out."""
        app = sdk.OAuthApp("wakeline", store=self._store, http_client_factory=http_client)
        return app.auth(self._url, user_id=_USER)

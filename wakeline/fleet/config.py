"""The user's `fleet` settings, with the credentials that their variables hold."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import quote, urlencode

from psycopg import pq
from psycopg.conninfo import conninfo_to_dict

from wakeline.events import store
from wakeline.events.errors import UsageError
from wakeline.events.postgres import Database
from wakeline.fleet.temporal import Temporal, path_of
from wakeline.runtime.config import loader
from wakeline.runtime.config.schema import Config, FleetSettings, Tls

# libpq reads these without being told to. A socket lets the worker's user in without a password.
_USUAL_SECRETS = (
    "~/.pgpass",
    "~/.pg_service.conf",
    "~/.postgresql",
    "~/.config/temporalio",
    "/run/postgresql",
)
_SERVICE_FILES = ("PGSERVICEFILE", "PGSYSCONFDIR")  # No parameter of a URL can replace these.


@dataclass
class FleetConfig:
    home: Path
    user: Config  # all of the user's config
    _api_key: str | None = field(repr=False)
    _url: str = field(repr=False)

    @classmethod
    def load(cls) -> Self:
        config = loader.load(home := store.home(), None).config
        name = config.fleet.api_key_env
        key = os.environ.get(name, "").strip() if name else None
        if key is not None and not (key and key.isascii() and key.isprintable()):
            problem = "has a character that no key has" if key else "is not set"
            raise UsageError(f"{name} {problem}; `fleet.api_key_env` names it for Temporal's key")
        return cls(home, config, key, os.environ.get(config.fleet.database_url_env, "").strip())

    @property
    def settings(self) -> FleetSettings:
        return self.user.fleet

    def database(self, patience: float | None = None, *, is_private: bool = False) -> Database:
        if not self._url:
            raise UsageError(
                f"set {self.settings.database_url_env} to the postgresql:// URL of the fleet's "
                "database; `fleet.database_url_env` names that variable"
            )
        return Database(self._url, self.home, patience=patience, is_private=is_private)

    async def temporal(self) -> Temporal:
        return await Temporal.connect(self.settings, self.home, self._api_key)

    def remove_credentials(self) -> list[Path]:
        """Take the credentials out of the environment, so that no child process inherits them.

        Returns the real paths of the files that may hold some. Call it before `database`.
        """
        self.database().close()  # This checks the URL.
        given, settings = conninfo_to_dict(self._url), self.settings
        implied = {
            option.keyword.decode(): value
            for option in pq.Conninfo.get_defaults()
            if option.envvar and (value := os.environ.get(option.envvar.decode()))
        }
        if added := {name: value for name, value in implied.items() if name not in given}:
            self._url += ("&" if "?" in self._url else "?") + urlencode(added, quote_via=quote)
        for name in list(os.environ):
            is_usual = name.startswith(("PG", "TEMPORAL_")) and name not in _SERVICE_FILES
            if is_usual or name in (settings.database_url_env, settings.api_key_env):
                del os.environ[name]
        named = [
            str(one.get(key, "")) for one in (given, implied) for key in ("passfile", "sslkey")
        ]
        named += [*_USUAL_SECRETS, *(os.environ.get(name, "") for name in _SERVICE_FILES)]
        where = implied | given
        hosts = (host for host in str(where.get("host") or "/tmp").split(",") if host[:1] == "/")
        named += [f"{host}/.s.PGSQL.{where.get('port') or 5432}" for host in hosts]
        paths = [Path(name).expanduser() for name in named if name]
        if isinstance(settings.tls, Tls) and settings.tls.key:
            paths.append(path_of(settings.tls.key, self.home))
        return list(dict.fromkeys(path.resolve() for path in paths))

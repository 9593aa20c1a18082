"""A database's URL. Only the connection gets to see its password."""

import os
import re
from hashlib import sha256
from urllib.parse import unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict

from wakeline.events.errors import UsageError

_SECRET = re.compile("password|secret|scram_.*_key")  # in the name of one of libpq's parameters
_PLACE = {
    "host": "PGHOST",
    "hostaddr": "PGHOSTADDR",
    "port": "PGPORT",
    "dbname": "PGDATABASE",
    "service": "PGSERVICE",
}


class Address:
    def __init__(self, url: str) -> None:
        self._url = url = url.strip()
        # libpq would read a part of such a password as the host or the database, and print it.
        parts = re.fullmatch(r"(postgres(?:ql)?://)(?:([^@/?:]*)(:[^@/?]*)?@)?([^@]*)", url)
        try:
            parsed = conninfo_to_dict(url) if parts else None
        except (psycopg.Error, UnicodeError):  # The message quotes the URL.
            parsed = None
        ports = str((parsed or {}).get("port", ""))
        if parts is None or parsed is None or not re.fullmatch("[0-9,]*", ports):
            raise UsageError(
                "the database's URL is not valid; write it as "
                "postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with libpq's parameters after a ?, "
                "and percent-encode any space, @, /, ?, & or % in the password"
            )
        self.parameters = {name: str(value) for name, value in parsed.items()}
        self._secrets = [text for name, text in self.parameters.items() if _SECRET.search(name)]
        scheme, user, _, rest = parts.groups()
        place, _, query = rest.partition("?")
        kept = "&".join(p for p in query.split("&") if not _SECRET.search(unquote(p.split("=")[0])))
        self._public = scheme + (f"{user}@" if user else "") + place + (f"?{kept}" if kept else "")

    def __repr__(self) -> str:
        """The URL without its password."""
        return self._public

    def is_written_as(self, text: str) -> bool:
        return text.strip() == self._url

    @property
    def has_password(self) -> bool:
        return any(self._secrets)

    @property
    def digest(self) -> str:
        """Names the database. It stays the same when the password changes."""
        place = {key: self.parameters.get(key) or os.environ.get(v) for key, v in _PLACE.items()}
        place["port"] = place["port"] or "5432"
        place["dbname"] = place["dbname"] or self.parameters.get("user")
        return sha256(repr(place).encode()).hexdigest()[:16]

    def describe(self, error: psycopg.Error) -> str:
        """Return the error's cause in one line, without the password."""
        text = error.diag.message_primary or str(error)
        for secret in filter(None, self._secrets):
            text = text.replace(secret, "***")
        return " ".join(text.partition("\n")[0].split()).rpartition("failed: ")[2]

"""Keeps logs in PostgreSQL, for a fleet. Each machine reads them from a mirror in its home."""

from importlib.util import find_spec

from wakeline.events.errors import UsageError

if find_spec("psycopg") is None:
    raise UsageError(
        "PostgreSQL needs an extra; "
        "install it with `pip install '.[fleet]'` in a checkout of wakeline"
    )

from wakeline.events.postgres.connections import Unreachable
from wakeline.events.postgres.database import Database, database_of
from wakeline.events.postgres.lease import Lease

__all__ = ["Database", "Lease", "Unreachable", "database_of"]

"""The tables. To change them, add a migration at the end; never edit one that was released."""

from typing import Any

import psycopg

from wakeline.events.errors import UsageError

MIGRATIONS = (
    """
    -- A root session with its descendants. Every write of a host locks and checks this row.
    CREATE TABLE wakeline.trees (
        root text PRIMARY KEY,
        epoch bigint NOT NULL,
        lease_id text,                              -- of the lease that holds it now, if any
        assigned_at timestamptz,                    -- when the queue gave it to its latest worker
        wakes_requested bigint NOT NULL DEFAULT 0,  -- how often a client has given it work
        wakes_sent bigint NOT NULL DEFAULT 0,       -- how many of those a worker has passed on
        changed_xid xid8 NOT NULL DEFAULT pg_current_xact_id()
    );
    CREATE INDEX ON wakeline.trees (changed_xid);
    CREATE INDEX ON wakeline.trees (root) WHERE wakes_requested > wakes_sent;

    -- `project` and `session` are the names of the log's two folders in a store.
    CREATE TABLE wakeline.logs (
        session text PRIMARY KEY,
        project text NOT NULL,
        root text NOT NULL REFERENCES wakeline.trees ON DELETE CASCADE,
        length bigint NOT NULL,
        checksum bigint NOT NULL,  -- the CRC-32 of all its bytes
        open_epoch bigint             -- the epoch in which a writer has it open
    );
    CREATE INDEX ON wakeline.logs (root);

    -- One row for each commit. Joined in the order of `end_offset`, they are the log's file.
    CREATE TABLE wakeline.frames (
        session text REFERENCES wakeline.logs ON DELETE CASCADE,
        end_offset bigint,  -- the log's length after this commit
        epoch bigint NOT NULL,
        data bytea NOT NULL,
        PRIMARY KEY (session, end_offset)
    );
    ALTER TABLE wakeline.frames ALTER data SET STORAGE EXTERNAL;  -- It is compressed already.

    CREATE TABLE wakeline.blobs (
        root text REFERENCES wakeline.trees ON DELETE CASCADE,
        name text,
        number bigint GENERATED ALWAYS AS IDENTITY,
        data bytea NOT NULL,
        PRIMARY KEY (root, name)
    );
    CREATE INDEX ON wakeline.blobs (name) WHERE name LIKE 'attachments/%';  -- Trees share them.
    ALTER TABLE wakeline.blobs ALTER data SET STORAGE EXTERNAL;

    -- A row stays until its mail is in the log.
    CREATE TABLE wakeline.mail (
        receipt text PRIMARY KEY,
        number bigint GENERATED ALWAYS AS IDENTITY,
        root text NOT NULL REFERENCES wakeline.trees ON DELETE CASCADE,
        session text NOT NULL REFERENCES wakeline.logs ON DELETE CASCADE,
        data bytea NOT NULL
    );
    CREATE INDEX ON wakeline.mail (root);

    -- What was submitted, from before its session has a log. See fleet/submissions.py.
    CREATE TABLE wakeline.submissions (
        session text PRIMARY KEY,
        queue text NOT NULL,
        body bytea NOT NULL,
        state text NOT NULL DEFAULT 'queued',
        version bigint NOT NULL DEFAULT 0,
        submitted_at timestamptz NOT NULL DEFAULT now(),  -- or resumed
        unsent_since timestamptz DEFAULT now(),  -- until Temporal has been told of it
        retry_up_to_turn bigint DEFAULT 0,
        is_cancelled boolean NOT NULL DEFAULT false,
        failures integer NOT NULL DEFAULT 0,
        status text,
        error text,
        batch text,
        budget_usd double precision,  -- of the whole batch
        spent_usd double precision NOT NULL DEFAULT 0
    );
    CREATE INDEX ON wakeline.submissions (batch);
    CREATE INDEX ON wakeline.submissions (unsent_since) WHERE unsent_since IS NOT NULL;
    """,
)

# One message is one transaction, so a process that freezes here cannot keep the lock.
_MIGRATE = """
    SELECT pg_advisory_xact_lock(hashtext('wakeline.schema'));
    DO $migration$ BEGIN
        IF to_regnamespace('wakeline') IS NULL THEN CREATE SCHEMA wakeline; END IF;
        CREATE TABLE IF NOT EXISTS wakeline.versions (version integer PRIMARY KEY);
        IF NOT EXISTS (SELECT FROM wakeline.versions WHERE version = {version}) THEN
            {statements}
            INSERT INTO wakeline.versions VALUES ({version});
        END IF;
    END $migration$
"""


def prepare(connection: psycopg.Connection[Any]) -> None:
    """Bring the tables up to date. If they are, this needs only the right to read."""
    try:
        [(found,)] = connection.execute("SELECT coalesce(max(version), 0) FROM wakeline.versions")
    except psycopg.errors.UndefinedTable:
        found = 0
    if found > len(MIGRATIONS):
        raise UsageError(
            f"the database has version {found} of wakeline's tables, and this wakeline knows only "
            f"version {len(MIGRATIONS)}; upgrade wakeline"
        )
    for version, statements in enumerate(MIGRATIONS[found:], found + 1):
        connection.execute(_MIGRATE.format(version=version, statements=statements))

"""Writes each table as a Parquet file in one folder."""

import os
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, get_args

from msgspec.structs import fields

from wakeline.events import disk
from wakeline.events.errors import UsageError, WakelineError
from wakeline.replay.export.extras import from_extra
from wakeline.replay.export.rows import TABLES, Row
from wakeline.replay.export.tables import Tables

with from_extra("parquet", "--format parquet"):
    import pyarrow
    import pyarrow.parquet

_MARK = b"wakeline.table"  # This key of a file's metadata tells our files from the user's.
_TYPES = {
    str: pyarrow.string(),
    int: pyarrow.int64(),
    float: pyarrow.float64(),
    bool: pyarrow.bool_(),
    datetime: pyarrow.timestamp("us", "UTC"),  # Spark cannot read nanoseconds.
}


def write(folder: Path, read: Callable[[], Tables]) -> Tables:
    """Replace the files of an earlier export, once all the new ones are whole.

    The folder is checked before `read` is called, which may take minutes.
    """
    targets = {table: folder / f"{table}.parquet" for table in TABLES}
    if os.path.lexists(folder) and not folder.is_dir():
        raise UsageError(f"-o {folder} is not a folder, and Parquet is written as several files")
    for target in targets.values():
        if os.path.lexists(target) and not _is_ours(target):
            raise UsageError(f"{target} is not from an earlier export; move it, or change -o")
    drafts = {table: disk.temporary_beside(target) for table, target in targets.items()}
    try:
        disk.make_private_dirs(folder)
        tables = read()
        try:
            for table, draft in drafts.items():
                _write_table(draft, _schema(table, TABLES[table]), tables.batches(table))
            for table, draft in drafts.items():
                draft.replace(targets[table])
        finally:
            for draft in drafts.values():
                draft.unlink(missing_ok=True)
        disk.sync_dir(folder)
    except OSError as error:
        raise WakelineError(f"cannot write {folder}: {error.strerror or error}") from None
    return tables


def _is_ours(path: Path) -> bool:
    try:
        with disk.open_regular(path) as file:
            return _MARK in (pyarrow.parquet.read_schema(file).metadata or {})
    except (OSError, pyarrow.ArrowException):
        return False


def _schema(table: str, shape: type[Row]) -> Any:
    columns = [(f.name, _TYPES[(get_args(f.type) or (f.type,))[0]]) for f in fields(shape)]
    return pyarrow.schema(columns, {_MARK: table})


def _write_table(path: Path, schema: Any, batches: Iterable[list[Sequence[Any]]]) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        with pyarrow.parquet.ParquetWriter(file, schema, compression="zstd") as writer:
            for rows in batches:
                columns = map(_column, zip(*rows, strict=True), schema.types)
                writer.write_batch(pyarrow.record_batch(list(columns), schema))
        file.flush()
        disk.sync_data(file.fileno())


def _column(values: Sequence[Any], type_: Any) -> Any:
    """A number that a damaged log made too large for 64 bits is unknown."""
    if type_ == _TYPES[int]:
        values = [value if value is None or abs(value) < 2**63 else None for value in values]
    return pyarrow.array(values, type_)

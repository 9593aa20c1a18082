"""Copies other agents' histories into the store as v4 logs, which outlive the originals."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from wakeline.events import attachments
from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError, WakelineError
from wakeline.events.formats import dsh
from wakeline.events.lock import Lock
from wakeline.events.logstat import log_exists
from wakeline.events.reader import Reader, header_of, is_no_session
from wakeline.events.store import Store, is_database
from wakeline.events.writer import write_whole
from wakeline.projections import catalog
from wakeline.projections.images import LoggedImages
from wakeline.replay.rebuild import Rebuilder
from wakeline.replay.salvage import salvage
from wakeline.runtime.session import recovery

_READER = 1  # Raise this when a converter is corrected, so that copies are written again.
_LONGEST_ID = 200  # it becomes a folder's name


class Copied(Struct, kw_only=True):
    source: str
    outcome: Literal["imported", "updated", "unchanged", "failed"]
    id: str | None = None
    path: str | None = None
    problems: list[str] = []


def sources(given: Sequence[Path]) -> Iterator[Path]:
    """Yield the logs in each folder, and each file with its children."""
    for path in (path.expanduser().absolute() for path in given):
        if path.is_dir() or is_database(path):
            yield from (log for log in sorted(Store(path).logs()) if not is_no_session(log))
        elif log_exists(path):
            yield from (Path(summary.path) for summary in catalog.tree_of(path).summaries())
        else:
            raise UsageError(f"{path} does not exist; give a transcript, or a folder of them")


def copy(source: Path, store: Store) -> Copied:
    try:
        return _copy(source, store)
    except (WakelineError, OSError) as error:
        return Copied(source=str(source), outcome="failed", problems=[str(error)])


def _copy(source: Path, store: Store) -> Copied:
    reader = Reader(source)
    size, last_prompt = _extent(reader)
    if reader.header is None or not 0 < len(reader.header.id) <= _LONGEST_ID:
        raise WakelineError("it is not a transcript or log that wakeline can read")
    if source.resolve().is_relative_to(store.root):
        return Copied(source=str(source), outcome="unchanged", id=reader.header.id)
    stamp = v.Imported(reader.header.id, str(source), reader.format or "", size, _READER)
    for number in count(1):
        id_ = f"{stamp.source}-{number}" if number > 1 else stamp.source
        with ExitStack() as stack:
            target = store.log_of(id_)
            if target:
                stack.callback(Lock(target.parent).release)
            earlier, was_continued = _earlier_import(target) if target else (None, False)
            if (
                target
                and earlier
                and not _is_behind(target, earlier, was_continued, size, last_prompt)
            ):
                return Copied(source=str(source), outcome="unchanged", id=id_, path=str(target))
            if target is None or (earlier and not was_continued):
                return _write(source, stamp, id_, target, store)
        # The copy has been continued and must be kept, so the longer history gets a new id.
    raise AssertionError


def _extent(reader: Reader) -> tuple[int, int]:
    """Return the number of a log's events and the time of its last prompt."""
    size = last_prompt = 0
    for event in (record for record in reader if isinstance(record, v.Event)):
        size += 1
        if isinstance(event.data, v.UserMessage) and event.data.source.kind == "user":
            last_prompt = event.time
    return size, last_prompt


def _is_behind(
    copy: Path, earlier: v.Imported, was_continued: bool, size: int, last_prompt: int
) -> bool:
    """Two versions of a converter make different numbers of events, so prompts are compared too."""
    copied = _extent(Reader(copy))[1]
    if earlier.reader < _READER and not was_continued:
        return last_prompt >= copied
    return size > earlier.events or (last_prompt > copied and not was_continued)


def _earlier_import(log: Path) -> tuple[v.Imported | None, bool]:
    """Return a log's last import event, and whether anything was logged after it."""
    last, was_continued = None, False
    for record in Reader(log):
        if isinstance(record, v.Event) and isinstance(record.data, v.Imported):
            last, was_continued = record.data, False
        elif not (isinstance(record, v.Event) and isinstance(record.data, v.Seal)):
            was_continued = True
    return last, was_continued


def _write(source: Path, stamp: v.Imported, id_: str, old: Path | None, store: Store) -> Copied:
    reader, rebuilder = Reader(source), Rebuilder(images := LoggedImages())
    lost = salvage(reader, rebuilder).lost
    rebuilder.finish(recovery.INTERRUPTED)
    ended = max((event.time for event in rebuilder.events), default=0)
    # With the current time, the session would seem active today.
    rebuilder.add(stamp, time=ended)
    assert reader.header is not None
    header = replace(
        (old and header_of(old)) or reader.header,
        version=v.FORMAT_VERSION,
        id=id_,
        is_seeded=rebuilder.position.inherited,
    )
    header = header if dsh.is_absolute(header.cwd or "") else replace(header, cwd=None)
    path = old or store.path_for(header)
    missing = attachments.copy(images.by_id.values(), Store.around(source), store)
    lost += [f"{image.label}, whose stored copy is missing" for image in missing]
    write_whole(path, header, rebuilder.events)
    outcome: Literal["updated", "imported"] = "updated" if old else "imported"
    return Copied(source=str(source), outcome=outcome, id=id_, path=str(path), problems=lost)

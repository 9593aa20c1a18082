"""The state of a long session at a seal, kept so that a resume need not fold the whole log again.

A checkpoint is a cache. It counts only for the code that saved it, and the writer takes it only if
the log still starts with the same bytes. If it is missing or damaged, the log is read in full.
"""

import pickle
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import zstandard

from wakeline.events import disk, frames
from wakeline.events.writer import Mark
from wakeline.projections import cache, pickles
from wakeline.projections.state import State

INTERVAL = 2000  # Fewer events than this are folded faster than a checkpoint is saved.
_KEPT = 20  # Only the sessions that were saved last have a checkpoint.
_LOADED_NS = time.time_ns()
# Creating an object of these modules has no effect outside the object.
_OWN_MODULES = {type(part).__module__ for part in (State(), *State().projections)} | {
    "wakeline.events.messages",
    "wakeline.events.position",
    "wakeline.projections.images",
}


class Checkpoint(NamedTuple):
    mark: Mark
    state: State


def _is_plain(module: str) -> bool:
    return module in _OWN_MODULES or module.startswith("wakeline.events.vocabulary.")


def load(home: Path, log: Path) -> Checkpoint | None:
    # Unpickling can raise almost any exception, and none of them may stop a resume.
    with suppress(Exception), disk.open_regular(_path(home, log)) as file:
        if file.readline() == _stamp() and not cache.code_changed_since(_LOADED_NS):
            mark, state = pickles.loads(zstandard.decompress(file.read()), _is_plain)
            return Checkpoint(Mark(*mark), state)
    return None


def save(home: Path, log: Path, checkpoint: Checkpoint) -> None:
    """A failure is ignored, since it only makes the next resume slower."""
    path = _path(home, log)
    with suppress(OSError, RecursionError, TypeError, pickle.PicklingError):
        if cache.code_changed_since(_LOADED_NS):  # The stamp would be that of other code.
            return
        data = pickle.dumps((tuple(checkpoint.mark), checkpoint.state), pickle.HIGHEST_PROTOCOL)
        disk.make_private_dirs(path.parent)
        disk.write_private(path, _stamp() + frames.compressor().compress(data))
        for old in sorted(path.parent.iterdir(), key=lambda p: p.stat().st_mtime_ns)[:-_KEPT]:
            old.unlink()


def _path(home: Path, log: Path) -> Path:
    return cache.path_for(home, "checkpoints", log.resolve())


def _stamp() -> bytes:
    return b"%d\n" % cache.code_stamp()

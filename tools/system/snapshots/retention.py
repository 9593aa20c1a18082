"""Which snapshots a repository keeps. Each tree of sessions lists its own in a file."""

import fcntl
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

from wakeline.events import disk
from wakeline.events.errors import WakelineError
from wakeline.events.store import session_key
from wakeline.tools.system.snapshots.repository import Repository


def keep(repository: Repository, session_id: str, trees: Iterable[str]) -> None:
    (repository.folder / "kept").mkdir(exist_ok=True)
    with open(repository.folder / "kept" / session_key(session_id), "a") as file:
        file.writelines(f"{tree}\n" for tree in trees)


def lists(repository: Repository) -> list[Path]:
    """Each is named like the folder of its session."""
    return sorted((repository.folder / "kept").glob("*"))


def bytes_needed(repository: Repository, kept: Collection[Path]) -> int:
    if not (feed := _trees(repository, kept)):
        return 0
    return int(repository.git("rev-list", "--objects", "--disk-usage", "--stdin", feed=feed))


def prune(repository: Repository, dropped: Collection[Path]) -> None:
    """Remove these lists, and every object that no other list needs."""
    try:
        with repository.lock(fcntl.LOCK_EX | fcntl.LOCK_NB):
            _prune(repository, dropped)
    except BlockingIOError:
        raise WakelineError("a running session uses it") from None


def _prune(repository: Repository, dropped: Collection[Path]) -> None:
    folder, packs = repository.folder, repository.objects / "pack"
    feed = _trees(repository, [path for path in lists(repository) if path not in dropped])
    # The caches go first, since they name objects.
    for name in ("indexes", "tmp"):
        shutil.rmtree(folder / name, ignore_errors=True)
    (folder / "copied").unlink(missing_ok=True)
    if not feed:
        (folder / "HEAD").unlink(missing_ok=True)
        shutil.rmtree(folder)
        return
    name = repository.git("pack-objects", "--quiet", "--revs", f"{packs}/pack", feed=feed).decode()
    disk.sync_dir(packs)
    for path in [*packs.iterdir(), *dropped]:
        if path.stem != f"pack-{name.strip()}":
            path.unlink()


def _trees(repository: Repository, kept: Collection[Path]) -> bytes:
    listed = (tree for path in kept for tree in path.read_text(errors="replace").split())
    return "".join(f"{tree}\n" for tree in repository.present(listed)).encode()

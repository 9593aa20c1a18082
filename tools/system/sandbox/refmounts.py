"""The mounts that keep a worktree's commands from changing the user's stash, branches and tags.

Git renames a lock file over a ref, so only a whole folder of refs can be opened for writing. To
open one ref, its folder is opened and every other entry there is closed. A packed ref has no
file, but git refuses to move it while its reflog is closed.
"""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from wakeline.tools.system import refs

# The user's git may pack a ref away at any moment, so a source may be missing.
_OPEN, _CLOSED = "--bind-try", "--ro-bind-try"
# Closing each other session's branch would make a command slower with every session.
_ALWAYS_OPEN = (f"{refs.HEADS}wakeline", "refs/remotes")

Mount = tuple[Path, tuple[str, ...]]


def for_worktree(
    own: Path, new_refs: Collection[str], scratch: Path
) -> dict[Path, tuple[str, ...]]:
    """`own` is the worktree's git folder."""
    common = own.parent.parent
    if not (common / refs.HEADS).is_dir():  # the repository keeps its refs in a reftable
        return {}
    mounts = dict([_packed_refs(common / "packed-refs", scratch)])
    for part in ("", "logs"):
        if (base := common / part).is_dir():
            for name in (*_ALWAYS_OPEN, refs.TAGS):
                _make(base / name)
            mounts.update(_with_private_stash(base / "refs", own / part / refs.PRIVATE))
            mounts.update(_opening(base, {*refs.owned(own), *new_refs}))
    # Git would prune the commits of the user's stash if no reflog named them.
    mounts[common / "logs/refs/users-stash"] = (_CLOSED, str(common / "logs/refs/stash"))
    return mounts


def update_copy(path: Path, content: bytes) -> None:
    """Write a file that is mounted in place of another. A running command never finds it empty."""
    with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
        if file.read() != content:
            file.seek(0)
            file.write(content)
            file.truncate()


def _packed_refs(path: Path, scratch: Path) -> Mount:
    content = b""
    with suppress(OSError):
        path.touch(exist_ok=False)  # A missing file cannot be mounted, and an empty one is valid.
    with suppress(OSError):
        content = path.read_bytes()
    if b" refs/stash\n" not in content:
        return path, (_CLOSED, str(path))
    update_copy(scratch / path.name, re.sub(rb"(?m)^\w+ refs/stash\n", b"", content))
    return path, (_CLOSED, str(scratch / path.name))


def _with_private_stash(shared: Path, private: Path) -> Iterator[Mount]:
    """The stash is the one ref that lies directly in `refs/`, so that folder is replaced."""
    _make(private)
    if private.resolve() != private:  # a command has put a link there
        yield shared, (_CLOSED, str(shared))
        return
    yield shared, (_OPEN, str(private))
    yield from ((path, (_CLOSED, str(path))) for path in shared.iterdir() if path.is_dir())


def _opening(base: Path, names: Collection[str]) -> Iterator[Mount]:
    always = [base / name for name in _ALWAYS_OPEN]
    wanted = {base / name for name in names if (base / name).parent not in always}
    folders = {above for path in wanted for above in path.parents if base / "refs" in above.parents}
    for folder in filter(Path.is_dir, folders):
        yield folder, (_OPEN, str(folder))
        yield from ((p, (_CLOSED, str(p))) for p in set(folder.iterdir()) - wanted - folders)
    yield from ((folder, (_OPEN, str(folder))) for folder in always)


def _make(folder: Path) -> None:
    """Git removes a folder of refs when it has packed all of them."""
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)

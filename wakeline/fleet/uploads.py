"""Works out which blobs a commit of a log needs. The database stores them with its frames."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import msgspec

from wakeline.events import attachments, disk, jsontext
from wakeline.events import vocabulary as v
from wakeline.events.store import Store
from wakeline.fleet import blobs, positions
from wakeline.fleet.blobs import Position, Project
from wakeline.projections.images import LoggedImages
from wakeline.tools.system.git import GitError
from wakeline.tools.system.snapshots.repository import Repository, with_objects

Blob = tuple[str, bytes]

# These come before or after a call, so nothing of a call that is still running is stored.
_BETWEEN_CALLS = (
    v.ToolCall,
    v.ToolResult,
    v.Snapshot,
    v.SnapshotsStarted,
    v.JobSettled,
    v.NodeEnded,
    v.TurnEnd,
)


class Uploads:
    """It serves as `Lease.before_append`. A client has no `checkout`, and stores only trees."""

    def __init__(self, project: Project, repository: Repository, checkout: Path | None) -> None:
        self._repository, self._checkout = repository, checkout
        # These are stored, or are the base's, with all the objects that they lead to.
        self.trees, self.commits = {project.tree}, {project.commit}
        self.position = Position()
        self.sizes: dict[Path, int] = {}  # how much of each file is stored
        self._stamp: object = None
        self._pending = {blobs.PROJECT: jsontext.encode(project)}
        self._offered_for: tuple[Path, int] | None = None

    def __call__(self, log: Path, events: Sequence[v.Event]) -> list[Blob]:
        """If the last commit did not land, its blobs are offered again."""
        if self._offered_for and _size(self._offered_for[0]) > self._offered_for[1]:
            self._pending = {}
        self._offered_for = None
        self._pending.update(self._attachments(log, events))
        wanted = {tree for event in events for tree in trees_of(event.data)}
        position = self.position
        if self._checkout and any(isinstance(event.data, _BETWEEN_CALLS) for event in events):
            self._pending.update(self._files(log, "output", "reviews"))
            position = self._read_position(self._checkout)
        if any(isinstance(event.data, v.WorkerEnded) for event in events):
            self._pending.update(self._files(log, "workers"))
        # A reader has only the base's tree. So a tree must not rely on objects of older commits.
        if new := (wanted | position.trees) - self.trees:
            self._pending.update(self._objects(new, self.trees))
            self.trees |= new
        if new := position.commits - self.commits:
            self._pending.update(self._objects(new, self.trees | self.commits))
            self.commits |= new
        if position != self.position:
            self.position, self._pending[blobs.POSITION] = position, msgspec.json.encode(position)
        self._offered_for = (log, _size(log))
        return list(self._pending.items())

    def _read_position(self, checkout: Path) -> Position:
        if (stamp := positions.stamp(checkout)) != self._stamp:
            self._stamp = stamp
            with suppress(GitError):  # A command may have broken the repository.
                position = positions.read(checkout)
                # Git cannot describe a worktree whose branch has no commit. Its last state stays.
                return Position(position.branches, self.position.heads | position.heads)
        return self.position

    def _objects(self, new: set[str], old: set[str]) -> Iterator[Blob]:
        repository, source = self._repository, self._checkout and self._checkout / ".git/objects"
        try:
            pack = repository.pack(new, old, source)
        except GitError:  # A command may have pruned an object that is stored.
            words, feed = ("cat-file", "--batch-check=%(objectname)"), "\n".join(old).encode()
            rows = repository.git(*words, feed=feed, env=with_objects(source))
            pack = repository.pack(new, old.intersection(rows.decode().splitlines()), source)
        if pack:
            yield blobs.PACKS + pack[-20:].hex(), pack
        if modes := self._added(repository.folder / "private"):
            yield blobs.MODES + sha256(modes).hexdigest()[:32], modes

    def _attachments(self, log: Path, events: Sequence[v.Event]) -> Iterator[Blob]:
        images = LoggedImages()
        for event in events:
            images.apply(event)
        for image in images.by_id.values():
            if (digest := image.digest) and (data := attachments.load(Store.around(log), image)):
                yield blobs.ATTACHMENTS + digest, data

    def _files(self, log: Path, *folders: str) -> Iterator[Blob]:
        for top in folders:
            for folder, _, names in os.walk(log.parent / top):
                for path in (Path(folder, name) for name in names if not name.startswith(".")):
                    start, name = self.sizes.get(path, 0), path.relative_to(log.parents[1])
                    if str(name).isprintable() and (data := self._added(path)):
                        yield f"{blobs.FILES}{name}@{start}", data

    def _added(self, path: Path) -> bytes:
        """Return what a file has gained. A link has nothing."""
        start = self.sizes.get(path, 0)
        if _size(path) <= start or path.is_symlink():
            return b""
        with disk.open_regular(path) as file:
            file.seek(start)
            data = file.read()
        self.sizes[path] = start + len(data)
        return data


def trees_of(data: object) -> tuple[str, ...]:
    if isinstance(data, v.Snapshot | v.RestoreStarted):
        return data.base, data.tree
    return (data.tree,) if isinstance(data, v.SnapshotsStarted) else ()


def _size(path: Path) -> int:
    try:
        return path.lstat().st_size
    except OSError:
        return 0

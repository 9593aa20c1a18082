"""Brings a database's blobs into its mirror, each when it is first needed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from pathlib import Path

import msgspec

from wakeline.events import attachments, disk
from wakeline.events.errors import UsageError, WakelineError
from wakeline.events.postgres import Database
from wakeline.fleet import blobs, clones
from wakeline.fleet.blobs import Position, Project
from wakeline.fleet.uploads import Uploads, trees_of
from wakeline.runtime.snapshots.history import History
from wakeline.tools.system import git
from wakeline.tools.system.files import workspace_of
from wakeline.tools.system.snapshots.repository import EMPTY_TREE, Repository, is_id

# The checkout that the calling code hosts a tree in. Like a lease, it belongs to a block of code.
hosted_checkout = ContextVar[Path | None]("hosted_checkout", default=None)

_REPOSITORY = "0" * 16  # A snapshot's event names its repository, and each place has only this one.
_ATTACHMENT = """
    SELECT data FROM wakeline.blobs WHERE name = %s AND name LIKE 'attachments/%%' LIMIT 1
"""


class Downloads:
    """The `RemoteFiles` of a database."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def is_client(self) -> bool:
        return hosted_checkout.get() is None

    def snapshots_folder(self) -> Path:
        checkout = hosted_checkout.get()
        return (checkout.parent if checkout else self._database.home) / "snapshots" / _REPOSITORY

    def fetch_attachment(self, digest: str) -> None:
        for (data,) in self._database.query(_ATTACHMENT, [blobs.ATTACHMENTS + digest]):
            attachments.write(self._database.store, data)

    def fetch_files(self, log: Path, prefix: str) -> None:
        self.files_of(log, prefix)

    def files_of(self, log: Path, prefix: str = "") -> dict[Path, int]:
        """Fetch files of a session's folder, and return their sizes."""
        database, folder = self._database, f"{blobs.FILES}{log.parent.name}/"
        root, pieces = database.root_of(log), dict[str, list[tuple[int, str]]]()
        for name in database.blobs(root, folder + prefix):
            relative, _, start = name.removeprefix(folder).rpartition("@")
            top, *rest = relative.split("/")
            if top not in blobs.FOLDERS or {"", ".."} & {*rest} or not (rest and start.isdecimal()):
                raise WakelineError(f"{database} names a file outside its session: {name!r}")
            pieces.setdefault(relative, []).append((int(start), name))
        for relative, own in pieces.items():
            disk.make_private_dirs((path := log.parent / relative).parent)
            disk.write_private(path, (database.blob(root, name) for _, name in sorted(own)))
        return {log.parent / name: (log.parent / name).stat().st_size for name in pieces}

    def fetch_snapshots(self, log: Path, folder: Path) -> None:
        """The base commit's objects come from a checkout here, or else from the project's URL."""
        database, repository = self._database, Repository(folder)
        root, project = database.root_of(log), self.project(log)
        with repository.writing():
            if not repository.present([project.tree]):
                own = hosted_checkout.get() or _checkout_with(project)
                with (
                    nullcontext(own)
                    if own
                    else clones.fetched(database.home, project.url, project.commit)
                ) as source:
                    repository.copy(project.tree, objects_of(source))
            record = folder / "fetched"
            known = set(record.read_text().split() if record.exists() else ())
            for name in (*database.blobs(root, blobs.PACKS), *database.blobs(root, blobs.MODES)):
                if name in known:
                    continue
                if name.startswith(blobs.PACKS):
                    repository.add_pack(database.blob(root, name))
                else:
                    _append(folder / "private", database.blob(root, name))
                _append(record, f"{name}\n".encode())

    def copy_commits(self, log: Path, ids: set[str], checkout: Path) -> None:
        """Give a checkout that has the base commit these objects, and all that they lead to."""
        project, repository = self.project(log), Repository(self.snapshots_folder())
        self.fetch_snapshots(log, repository.folder)
        if not all(map(is_id, ids)):
            raise WakelineError(f"{self._database} names a git object that is not a commit")
        if pack := repository.pack(ids, [project.commit, project.tree], objects_of(checkout)):
            git.run(checkout, "index-pack", "--stdin", feed=os.fsdecode(pack))

    def project(self, log: Path) -> Project:
        data = self._database.blob(self._database.root_of(log), blobs.PROJECT)
        project = msgspec.json.decode(data, type=Project)
        if not (is_id(project.commit) and is_id(project.tree)):
            raise WakelineError(f"{self._database} names a git object that is not a commit")
        return project

    def position(self, log: Path) -> Position:
        root = self._database.root_of(log)
        if not self._database.blobs(root, blobs.POSITION):
            return Position()
        return msgspec.json.decode(self._database.blob(root, blobs.POSITION), type=Position)

    def checkout(self, log: Path) -> Path:
        project = self.project(log)
        if own := _checkout_with(project):
            return own
        raise UsageError(
            f"{Path.cwd()} is not a checkout of {project.url} that has the commit "
            f"{project.commit[:12]}; go to one, or run `git fetch` here"
        )

    @contextmanager
    def writing(self, log: Path) -> Iterator[None]:
        database = self._database
        with database.take(database.root_of(log), force=False) as lease:
            history = History.read(log, database.home)
            uploads = Uploads(self.project(log), history.repository, None)
            uploads.trees |= stored_trees(history)
            lease.before_append = uploads
            yield


def stored_trees(history: History) -> set[str]:
    trees = {tree for _, record in history.records() for tree in trees_of(record.data)}
    return history.repository.present(trees - {EMPTY_TREE})


def objects_of(repository: Path) -> Path:
    is_bare = not (repository / ".git").exists()
    found = "objects" if is_bare else git.run(repository, "rev-parse", "--git-path", "objects")
    return repository / found.removesuffix("\n")


def _checkout_with(project: Project) -> Path | None:
    root = workspace_of(Path.cwd())
    return root if git.commit_of(root, project.commit) else None


def _append(path: Path, data: bytes) -> None:
    with open(path, "ab") as file:
        file.write(data)

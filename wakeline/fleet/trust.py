"""Which settings of a project the operator of a worker has accepted.

Tasks at different commits run at once, so several versions of one URL's settings can be trusted.
A version is known by its content, and holds for every commit that has it.
"""

import glob
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from wakeline.events import disk
from wakeline.fleet import clones, urls
from wakeline.runtime.config import loader, project, trust
from wakeline.runtime.config.sources import Source
from wakeline.runtime.host import folders


@contextmanager
def checked_out(home: Path, url: str, commit: str) -> Iterator[Path]:
    """Yield a temporary checkout of a URL that the operator has named."""
    allowed = [glob.escape(url), *loader.load(home, None).config.fleet.allowed_urls]
    with TemporaryDirectory(prefix="wakeline-") as name:
        folder = Path(name).resolve()
        clones.check_out(folder, url, commit, None, folder / "project", allowed)
        yield folder / "project"


def accept(
    home: Path, url: str, checkout: Path, dry_run: bool = False
) -> tuple[list[Path], list[Source]]:
    """Trust the settings in a checkout of the URL. Returns what `project.pin` does."""
    files, sources = project.pin(home, checkout, dry_run=True)
    if not dry_run:
        folder = _records(home, url) / _digest(loader.read_files(checkout / loader.PROJECT_FOLDER))
        disk.make_private_dirs(folder)
        disk.write_private(folder / _digest_of(files, checkout), url.encode())
    return files, sources


def revoke(home: Path, url: str) -> bool:
    """Returns whether any version was trusted."""
    was_trusted = (records := _records(home, url)).is_dir()
    folders.remove(records)
    return was_trusted


@contextmanager
def pinned(home: Path, url: str, commit: str, checkout: Path) -> Iterator[None]:
    """Make a checkout's settings count for sessions, or raise `Untrusted`."""
    own, records = loader.read_files(checkout / loader.PROJECT_FOLDER), _records(home, url)
    if not (own or records.is_dir()):  # Other agents' files are skipped, as on any machine.
        yield
        return
    # The files are parsed only once they are known.
    version = records / _digest(own)
    files = project.pin(home, checkout, dry_run=True)[0] if version.is_dir() else None
    if files is None or not (version / _digest_of(files, checkout)).exists():
        raise trust.Untrusted(
            f"the settings of {url} at {commit[:12]} are not trusted on this worker; read them, "
            f"then run there: wakeline fleet trust {url} --ref {commit}"
        )
    try:
        project.pin(home, checkout)
        yield
    finally:
        project.unpin(home, checkout)


def _records(home: Path, url: str) -> Path:
    return home / "trusted" / "fleet" / clones.name_of(urls.canonical(url))


def _digest_of(files: list[Path], checkout: Path) -> str:
    found = (path for path in files if path.is_file())
    return _digest({os.path.relpath(path, checkout): path.read_bytes() for path in found})


def _digest(files: Mapping[str, bytes]) -> str:
    digests = sorted((name, sha256(data).hexdigest()) for name, data in files.items())
    return sha256(ascii(digests).encode()).hexdigest()[:32]

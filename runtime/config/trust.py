"""A project's files count only once the user has pinned their content.

Otherwise a cloned repository could send a key to another host, or loosen the gate.
"""

import os
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path

import msgspec

from wakeline.events import disk
from wakeline.events.errors import UsageError


class Untrusted(UsageError):
    pass


def pin(home: Path, folder: Path, files: Mapping[str, bytes]) -> None:
    path = record_of(home, folder)
    disk.make_private_dirs(path.parent)
    disk.write_private(path, msgspec.json.encode(_digests(files)))


def check(home: Path, folder: Path, files: Mapping[str, bytes]) -> None:
    """Raises `Untrusted` unless these are the very files that were pinned."""
    earlier, now = _pinned(home, folder), _digests(files)
    # A removal counts too, since the file may have been a restriction.
    if earlier and not now:
        raise Untrusted(
            f"the trusted settings in {folder} are gone ({', '.join(sorted(earlier))}); restore "
            "them, or run `wakeline trust` to work without them (in CI, pass --trust)"
        )
    if changed := sorted(name for name in earlier | now if earlier.get(name) != now.get(name)):
        state = (
            f"has changed since it was trusted ({', '.join(changed)})"
            if earlier
            else "is not trusted"
        )
        raise Untrusted(
            f"{folder} {state}; read it, then run `wakeline trust` (in CI, pass --trust)"
        )


def _pinned(home: Path, folder: Path) -> dict[str, str]:
    try:
        return msgspec.json.decode(record_of(home, folder).read_bytes(), type=dict[str, str])
    except (OSError, ValueError):
        return {}


def _digests(files: Mapping[str, bytes]) -> dict[str, str]:
    return {ascii(name)[1:-1]: sha256(data).hexdigest() for name, data in files.items()}


def record_of(home: Path, folder: Path) -> Path:
    return home / "trusted" / f"{sha256(os.fsencode(folder)).hexdigest()[:32]}.json"

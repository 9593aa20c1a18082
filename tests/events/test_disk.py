"""Syncs on macOS. Only its `fcntl` command is stood in for, since Linux does not have it."""

import errno
import fcntl
import os

import pytest

from wakeline.events import disk

FULL_SYNC = 51


@pytest.fixture
def macos(monkeypatch):
    """Call it with the error that a full sync gives, if any. It returns the syncs as they come."""

    def install(error=None):
        syncs, control, fsync = [], fcntl.fcntl, os.fsync

        def full_sync(fd, command, *more):
            if command != FULL_SYNC:
                return control(fd, command, *more)
            if error:
                raise OSError(error, os.strerror(error))
            return syncs.append(("full", os.fstat(fd).st_ino))

        def plain_sync(fd):
            syncs.append(("plain", os.fstat(fd).st_ino))
            fsync(fd)

        monkeypatch.setattr(fcntl, "F_FULLFSYNC", FULL_SYNC, raising=False)
        monkeypatch.setattr(fcntl, "fcntl", full_sync)
        monkeypatch.setattr(os, "fsync", plain_sync)
        monkeypatch.delattr(os, "fdatasync", raising=False)
        return syncs

    return install


def test_a_log_and_its_folders_get_only_full_syncs(harness, macos):
    syncs = macos()
    log = harness.play(["Done."]).path
    assert {kind for kind, _ in syncs} == {"full"}
    assert {path.stat().st_ino for path in (log, *log.parents[:3])} <= {ino for _, ino in syncs}


@pytest.mark.parametrize("error", [errno.ENOTSUP, errno.EINVAL, errno.ENOTTY])
def test_a_file_system_without_full_syncs_gets_plain_ones(tmp_path, macos, error):
    syncs = macos(error)
    disk.write_private(file := tmp_path / "file", b"kept")
    assert syncs == [("plain", path.stat().st_ino) for path in (file, tmp_path)]


def test_a_full_sync_that_fails_is_an_error(tmp_path, macos):
    macos(errno.EIO)
    with pytest.raises(OSError, match="Input/output error"):
        disk.write_private(tmp_path / "file", b"lost")
    assert list(tmp_path.iterdir()) == []

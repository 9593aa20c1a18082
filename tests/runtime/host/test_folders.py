import errno
import os

import pytest

from wakeline.runtime.host import folders


def test_an_ordinary_error_is_reported_and_no_program_tries_again(tmp_path, monkeypatch):
    def fail(*_, **__):
        raise OSError(errno.EIO, "Input/output error")

    (folder := tmp_path / "folder").mkdir()
    with monkeypatch.context() as patch:
        patch.setattr(os, "rmdir", fail)
        with pytest.raises(OSError, match="Input/output error"):
            folders.remove(folder)
    assert folder.exists()

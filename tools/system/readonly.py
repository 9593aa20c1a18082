"""A minimal interface for reading files, so that the files may be sandboxed or remote."""

import errno
import os
import stat
from pathlib import PurePosixPath
from typing import Literal, Protocol

from wakeline.events.disk import open_regular

SIZE_LIMIT = 16 * 1024 * 1024
Kind = Literal["file", "directory"]


class ReadOnlyFiles(Protocol):
    """Reads files by absolute path. A method raises `OSError` if it cannot find out the answer."""

    def resolve(self, path: PurePosixPath) -> PurePosixPath:
        """Follow every link in the path, as far as the path exists."""

    def stat(self, path: PurePosixPath) -> Kind | None:
        """Return the path's kind, or None if it is missing, dangling or of another kind."""

    def read_text(self, path: PurePosixPath) -> str:
        """Read a file. A byte that is not UTF-8 becomes a surrogate escape."""

    def list(self, path: PurePosixPath) -> list[str]: ...


class LocalFiles:
    def resolve(self, path: PurePosixPath) -> PurePosixPath:
        return PurePosixPath(os.path.realpath(path))

    def stat(self, path: PurePosixPath) -> Kind | None:
        try:
            mode = os.stat(path).st_mode
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG):
                return None
            raise
        return "file" if stat.S_ISREG(mode) else "directory" if stat.S_ISDIR(mode) else None

    def read_text(self, path: PurePosixPath) -> str:
        with open_regular(str(path)) as file:
            data = file.read(SIZE_LIMIT + 1)
        if len(data) > SIZE_LIMIT:
            raise OSError(errno.EFBIG, f"Over {SIZE_LIMIT >> 20} MiB", str(path))
        return data.decode(errors="surrogateescape")

    def list(self, path: PurePosixPath) -> list[str]:
        return os.listdir(path)

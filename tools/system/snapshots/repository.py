"""A project's private git repository. It holds trees and blobs, and has no branches.

Git runs here with none of the user's settings, so it applies no filter and starts no hook.
"""

import fcntl
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from threading import Timer
from typing import IO

from wakeline.events import disk
from wakeline.tools.system.git import GitError
from wakeline.tools.system.snapshots.entries import Delta, Entry, Version

EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"  # Every repository knows it.
_MOST_PACKS = 64  # Each write adds one, and each lookup has to open them all.
_NAMES_AT_ONCE = 100
_CONFIG = """\
[core]
compression = 1
protectHFS = false
protectNTFS = false
quotePath = false
untrackedCache = true
[fastimport]
unpackLimit = 0
[status]
showUntrackedFiles = all
"""


class TookTooLong(GitError):
    pass


def name_for(path: Path) -> str:
    return sha256(os.fsencode(path)).hexdigest()[:16]


def is_id(text: str) -> bool:
    """Ids come from logs, which may be anyone's, so each is checked before git gets it."""
    return re.fullmatch("[0-9a-f]{40}", text) is not None


def make_git_folder(folder: Path) -> None:
    """Do what `git init --bare` does, without the cost of a process."""
    disk.make_private_dirs(folder / "objects" / "pack")
    (folder / "refs").mkdir(exist_ok=True)
    disk.write_private(folder / "config", _CONFIG.encode())
    disk.write_private(folder / "HEAD", b"ref: refs/heads/none\n")


class Repository:
    def __init__(self, folder: Path, fetch: Callable[[], None] | None = None) -> None:
        """`fetch` is called to bring more objects here when `present` misses one."""
        self.folder, self._fetch = folder, fetch
        self.objects = folder / "objects"
        self._process: subprocess.Popen[bytes] | None = None
        self._is_aborted = False

    def lock(self, kind: int = fcntl.LOCK_SH) -> AbstractContextManager[None]:
        """Writers share this lock, and pruning needs it alone."""
        return disk.locked_beside(self.folder, kind)

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self.lock():
            if not (self.folder / "HEAD").exists():
                make_git_folder(self.folder)
            yield

    @contextmanager
    def scratch(self) -> Iterator["Repository"]:
        """Yield a repository that has these objects, and whose new ones are thrown away."""
        with tempfile.TemporaryDirectory(prefix="wakeline-") as folder:
            make_git_folder(Path(folder))
            Path(folder, "objects", "info").mkdir()
            if self.objects.is_dir():
                Path(folder, "objects", "info", "alternates").write_bytes(os.fsencode(self.objects))
            yield Repository(Path(folder))

    def git(
        self,
        *arguments: str,
        feed: bytes | IO[bytes] = b"",
        env: Mapping[str, str] | None = None,
        limit: float | None = None,
        codes: Container[int] = (0,),
    ) -> bytes:
        """Run git here, for at most `limit` seconds. `env` may name a work tree."""
        settings = {
            "PATH": os.environ.get("PATH", os.defpath),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_ATTR_NOSYSTEM": "1",
            "GIT_DIR": str(self.folder),
            **(env or {}),
        }
        if self._is_aborted:
            raise GitError("git was stopped")
        try:
            # In a group of its own, it is spared by the Ctrl-C that stops a command.
            self._process = process = subprocess.Popen(
                ["git", *arguments],
                cwd=settings.get("GIT_WORK_TREE", "/"),
                env=settings,
                stdin=subprocess.PIPE if isinstance(feed, bytes) else feed,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                process_group=0,
            )
        except OSError as error:
            raise GitError(f"cannot run git: {error.strerror}") from None
        timer = Timer(limit, process.kill) if limit else None
        if timer:
            timer.start()
        output, errors = process.communicate(feed if isinstance(feed, bytes) else None)
        if timer:
            timer.cancel()
        if timer and process.returncode < 0:
            raise TookTooLong(f"git took over {limit:g} s")
        if process.returncode not in codes:
            raise GitError("git failed: " + " ".join(errors.decode(errors="replace").split()))
        return output

    def abort(self) -> None:
        """Make the git command of another thread fail, and all later ones."""
        self._is_aborted = True
        if self._process:
            self._process.kill()

    def present(self, ids: Iterable[str]) -> set[str]:
        found = self._present(wanted := set(filter(is_id, ids)))
        if self._fetch and found != wanted:
            self._fetch()
            return self._present(wanted)
        return found

    def _present(self, ids: set[str]) -> set[str]:
        feed = "".join(f"{one}\n" for one in ids)
        if not feed or not (self.folder / "HEAD").exists():
            return set()
        found = self.git("cat-file", "--batch-check=%(objectname)", feed=feed.encode())
        return set(filter(is_id, found.decode().splitlines()))

    def blobs(self, ids: Sequence[str]) -> Iterator[bytes]:
        for start in range(0, len(ids), _NAMES_AT_ONCE):
            wanted = ids[start : start + _NAMES_AT_ONCE]
            output, at = self.git("cat-file", "--batch", feed="\n".join(wanted).encode()), 0
            for one in wanted:
                header = output[at : output.index(b"\n", at)]
                if header.endswith(b" missing"):
                    raise GitError(f"{self.folder} has lost the object {one}")
                begin = at + len(header) + 1
                at = begin + int(header.split()[2]) + 1
                yield output[begin : at - 1]

    def content(self, version: Version) -> bytes:
        if version.content is None and version.entry:
            return next(self.blobs([version.entry.id]))
        return version.content or b""

    def look_up(self, tree: str, names: Collection[str]) -> dict[str, Entry | None]:
        few = names if len(names) <= _NAMES_AT_ONCE else ()
        words = ("--literal-pathspecs", "ls-tree", "-r", "-z", tree, "--", *few)
        rows = os.fsdecode(self.git(*words)) if names else ""
        found = {
            name: Entry(*both) for *both, name in re.findall(r"(\d+) \w+ (\w+)\t([^\0]+)\0", rows)
        }
        return {name: found.get(name) for name in names}

    def diff(self, base: str, tree: str) -> dict[str, Delta]:
        return self.diffs([(base, tree)])[0]

    def diffs(self, pairs: Sequence[tuple[str, str]]) -> list[dict[str, Delta]]:
        """Compare pairs of trees, all of which must be present."""
        feed = "".join(f"{base} {tree}\n" for base, tree in pairs).encode()
        output = self.git("diff-tree", "-r", "-z", "--stdin", feed=feed) if pairs else b""
        found: list[dict[str, Delta]] = []
        rows = r"\w{40} \w{40}\n|:(\d+) (\d+) (\w+) (\w+) \w\0([^\0]+)\0"
        for old_mode, new_mode, old, new, name in re.findall(rows, os.fsdecode(output)):
            if name:
                found[-1][name] = Delta(_entry(old_mode, old), _entry(new_mode, new))
            else:
                found.append({})
        return found

    def edit(self, tree: str, files: Iterable[tuple[str, Version]]) -> str:
        """Return the tree that has these files changed. It is on disk when this returns."""
        commands: list[bytes] = []
        with tempfile.TemporaryFile(dir=self.folder) as stream:
            for name, (entry, content) in files:
                if content is not None:
                    stream.write(b"blob\ndata %d\n%b\n" % (len(content), content))
                action = f"M {entry.mode} {entry.id}" if entry else "D"
                commands.append(b"%b %b\n" % (action.encode(), quoted(name)))
            if not commands:
                return tree
            # Git names a pack by its content, and fails if another git is writing the same pack or
            # was killed at that. So the commit, which nothing uses, has a random message.
            message = os.urandom(8).hex().encode()
            stream.write(b"commit refs/heads/none\ncommitter <> 0 +0000\ndata 16\n%b\n" % message)
            if tree != EMPTY_TREE:
                stream.write(b'M 040000 %b ""\n' % tree.encode())
            # Deletions sort first, so a folder can take a file's place. The reset leaves no ref.
            stream.writelines([*sorted(commands), b'ls ""\n\nreset refs/heads/none\n'])
            stream.seek(0)
            answer = self.git("fast-import", "--quiet", "--depth=0", feed=stream).split()
        self._finish_writing()
        return answer[2].decode() if answer[0] != b"missing" else EMPTY_TREE

    def copy(self, tree: str, source: Path) -> None:
        """Copy a tree from another repository's objects. Git reuses their compressed form.

        Links or alternates would be quicker. But git changes the time of a pack that it shares, and
        a `git gc` in the other repository may delete its objects.
        """
        record = self.folder / "copied"
        earlier = self.present(record.read_text().split() if record.exists() else [])
        if tree not in earlier:
            feed = "".join(f"{line}\n" for line in (tree, *(f"^{one}" for one in earlier)))
            words = ("pack-objects", "--quiet", "--revs", "--window=0", "--non-empty")
            env = with_objects(source)
            self.git(*words, f"{self.objects}/pack/pack", feed=feed.encode(), env=env)
            self._finish_writing()
            disk.write_private(record, tree.encode())

    def pack(self, new: Iterable[str], old: Iterable[str], source: Path | None = None) -> bytes:
        """Return a pack of what `new` leads to and `old` does not. It is empty if that is nothing.

        `source` is another folder of objects to read.
        """
        feed = "".join(f"{line}\n" for line in (*new, *(f"^{one}" for one in old))).encode()
        words = ("pack-objects", "--quiet", "--revs", "--stdout", "--non-empty", "--window=0")
        return self.git(*words, feed=feed, env=with_objects(source))

    def add_pack(self, pack: bytes) -> None:
        """Git checks each object against its id."""
        self.git("index-pack", "--stdin", feed=pack)
        self._finish_writing()

    def _finish_writing(self) -> None:
        disk.sync_dir(self.objects / "pack")  # Git syncs a new pack, but not its folder.
        if len(os.listdir(self.objects / "pack")) > 2 * _MOST_PACKS:
            with suppress(GitError):  # Another process may be doing the same.
                self.git("repack", "--geometric=2", "-d", "-n", "--quiet", "--window=0")


def with_objects(source: Path | None) -> dict[str, str]:
    """Return the variables with which git also reads another repository's objects."""
    return {"GIT_ALTERNATE_OBJECT_DIRECTORIES": quoted(str(source)).decode()} if source else {}


def quoted(name: str) -> bytes:
    """Quote a path in the C style that git reads."""
    return b'"%b"' % re.sub(rb'["\\]|[^ -~]', lambda m: b"\\%03o" % m[0][0], os.fsencode(name))


def _entry(mode: str, id_: str) -> Entry | None:
    return Entry(mode, id_) if int(mode) else None

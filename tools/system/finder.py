"""Finds files, and lines in them, among the files that git would not ignore.

Ripgrep walks the folder. It does not know that git sees a tracked file whatever .gitignore says,
so the tracked files that it passed over are added afterwards.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from threading import Event
from typing import NamedTuple

from wakeline.events.disk import open_regular
from wakeline.tools.system import git, ripgrep
from wakeline.tools.system.files import is_binary, open_real

_PLAIN_NAME = re.compile(r"[A-Za-z0-9_.*+@ -]+")  # Git, ripgrep and wcmatch read these alike.
_COUNT = re.compile(r"\0(\d+)\r?\n")
# Ripgrep gives no column for some matches at the edge of a line.
_ROW = re.compile(rb"/dev/fd/(\d+)\0(\d+)\0(?:(\d+)\0)?(.*)\n")
_ARGUMENT_BYTES = 100_000  # of file names in one command, which every system accepts


class Glob:
    """A pattern for paths below a folder. With `any_depth`, it is one for their last part."""

    def __init__(self, pattern: str, *, any_depth: bool) -> None:
        import bracex

        try:
            spellings = bracex.expand(pattern, keep_escapes=True) or [""]
        except bracex.ExpansionLimitException:
            raise ValueError("The glob has too many alternatives in braces.") from None
        self._pattern, self._any_depth = pattern, any_depth
        parts = [spelling.rpartition("/") for spelling in spellings]
        is_plain = "!" not in pattern and all(_PLAIN_NAME.fullmatch(name) for *_, name in parts)
        names = {re.sub(r"\*+", "*", name) for *_, name in parts}
        # The name of each match fits one of these. If there are none, it may be any name.
        self.names = sorted(names) if is_plain and "*" not in names else []
        self._names_suffice = is_plain and (any_depth or all(p == "**" for p, *_ in parts))
        self._prefix = re.split(r"[^\w-]", pattern)[0] if is_plain and not any_depth else ""

    def filter(self, paths: Collection[str], *, names_fit: bool = False) -> list[str]:
        """Return the paths that match. With `names_fit`, each is known to fit one of `names`."""
        if not paths or (self._names_suffice and (names_fit or not self.names)):
            return list(paths)
        from wcmatch import glob

        flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.NEGATE | glob.NEGATEALL
        flags |= glob.MATCHBASE if self._any_depth else 0
        likely = [path for path in paths if path.startswith(self._prefix)]
        return glob.globfilter(likely, self._pattern, flags=flags)


class Line(NamedTuple):
    name: str
    number: int
    text: str
    before_match: str


@dataclass(frozen=True)
class Finder:
    """All names are relative to `folder`."""

    folder: Path
    cancelled: Event

    def files(self, glob: Glob) -> list[str]:
        """Return the sorted names of the files that match."""
        listed, passed_over = self._list(glob, self._walk_options(glob))
        others = [name for name in passed_over if os.path.isfile(self.folder / name)]
        return sorted(glob.filter(listed, names_fit=True) + others)

    def count(self, glob: Glob, search: Sequence[str]) -> dict[str, int]:
        """Return the number of matching lines in each text file that has any."""
        walk = self._walk_options(glob)
        with ThreadPoolExecutor(1) as pool:
            listing = pool.submit(self._list, glob, walk)
            counts = self._counts([*walk, *search])
        wanted = {name: counts[name] for name in glob.filter(counts, names_fit=True)}
        return wanted | self.count_in(listing.result()[1], search)

    def count_in(self, names: Iterable[str], search: Sequence[str]) -> dict[str, int]:
        """Do the same as `count` for the named files, whether or not they are ignored."""
        counts: dict[str, int] = {}
        for arguments in _in_batches(search, filter(self._is_text, names)):
            counts |= self._counts(arguments)
        return counts

    def lines(self, names: Iterable[str], search: Sequence[str]) -> Iterator[Line]:
        """Yield the matching lines of files that were counted. The files come in any order."""
        options = [*search, "--line-number", "--column", r"--field-match-separator=\x00"]
        for opened in self._opened_in_batches(names):
            arguments = [*options, "--text", *(f"/dev/fd/{fd}" for fd in opened)]
            with ripgrep.run(self.folder, arguments, self.cancelled, opened) as output:
                for row in output:
                    if match := _ROW.match(row):
                        fd, number, column, text = match.groups(b"1")
                        yield Line(
                            opened[int(fd)],
                            int(number),
                            text.removesuffix(b"\r").decode(errors="replace"),
                            text[: int(column) - 1].decode(errors="replace"),
                        )

    def _opened_in_batches(self, names: Iterable[str]) -> Iterator[dict[int, str]]:
        """Yield names by descriptor. By name, ripgrep would follow a link that a job made."""
        size, pending = min(os.sysconf("SC_OPEN_MAX") // 4, 2000), iter(names)
        while batch := list(islice(pending, size)):
            with ExitStack() as stack:
                opened = {}
                for name in batch:
                    with suppress(OSError):
                        file = stack.enter_context(open_real(os.path.join(self.folder, name)))
                        opened[file.fileno()] = name
                if opened:
                    yield opened

    def _walk_options(self, glob: Glob) -> list[str]:
        options = ["--hidden", "--no-ignore-dot", "--glob=!.git"]
        if glob.names:  # `--glob` would bring ignored files back, and a file type does not.
            options += [*(f"--type-add=wanted:{name}" for name in glob.names), "--type=wanted"]
        if os.path.exists(self.folder / ".git"):
            return [*options, "--no-ignore-parent"]  # This only saves time.
        if git.rules_apply(self.folder):
            return options
        return [*options, "--no-ignore-parent", "--no-require-git"]

    def _list(self, glob: Glob, walk: Sequence[str]) -> tuple[list[str], list[str]]:
        """Return the files that ripgrep sees, and the matching tracked ones that it does not."""
        with ThreadPoolExecutor(1) as pool:
            tracked = pool.submit(self._tracked, glob)
            with ripgrep.run(self.folder, [*walk, "--files"], self.cancelled) as output:
                listed = os.fsdecode(output.read()).split("\0")[:-1]
        passed_over = tracked.result()
        passed_over.difference_update(listed)
        return listed, glob.filter(passed_over)

    def _tracked(self, glob: Glob) -> set[str]:
        endings = [f"*{name.lstrip('*')}" for name in glob.names]
        try:
            listing = git.run(self.folder, "ls-files", "-z", "--recurse-submodules", "--", *endings)
        except git.GitError:  # There is no repository.
            return set()
        return set(listing.split("\0")[:-1])

    def _counts(self, arguments: Sequence[str]) -> dict[str, int]:
        with ripgrep.run(self.folder, ["--count", *arguments], self.cancelled) as output:
            fields = _COUNT.split(os.fsdecode(output.read()))
        pairs = zip(fields[:-1:2], fields[1::2], strict=True)
        return {name.removeprefix("./"): int(number) for name, number in pairs}

    def _is_text(self, name: str) -> bool:
        """A link does not count, since it may lead anywhere."""
        path = os.path.join(self.folder, name)
        with suppress(OSError), open_regular(path) as file:
            return not is_binary(file) and os.path.realpath(path) == path
        return False


def search_options(pattern: str, *, ignore_case: bool, most: int) -> list[str]:
    """Return the `search` argument of a `Finder`. `most` bounds the lines of one file.

    PCRE2 is used only for what the faster engine lacks, such as look-around and backreferences.
    """
    expression = pattern.replace("\0", r"\x00")  # No argument can hold a NUL.
    case = "--ignore-case" if ignore_case else "--case-sensitive"
    fixed = ["--engine=auto", "--crlf", "--with-filename", "--no-mmap"]
    return [*fixed, case, f"--max-count={most}", "--regexp", expression]


def _in_batches(options: Sequence[str], names: Iterable[str]) -> Iterator[list[str]]:
    """Yield the arguments of the commands that together search these text files."""
    batch: list[str] = []
    size = 0
    for name in names:
        batch.append(f"./{name}")  # Without the dot, a name could be an option.
        size += len(name) + 3
        if size > _ARGUMENT_BYTES:
            yield [*options, "--text", *batch]
            batch, size = [], 0
    if batch:
        yield [*options, "--text", *batch]

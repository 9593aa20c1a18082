"""`glob` and `grep`. Both see only the files that .gitignore leaves visible."""

import asyncio
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, Struct

from wakeline.events.disk import open_regular
from wakeline.events.secrets import MASK
from wakeline.events.secrets.stream import NOTE
from wakeline.tools.builtin.masking import FileMasking
from wakeline.tools.builtin.read import is_binary
from wakeline.tools.contract import Arguments, Context, Tool, ToolError, reading
from wakeline.tools.system.files import Files
from wakeline.tools.system.threads import in_thread

if TYPE_CHECKING:
    import regex

MAX_MATCHES = 10_000
_BLOCK = 1 << 20
_SECONDS_PER_BLOCK = 2.0  # a pattern that backtracks without end must not hang the session
_LINE_CHARS = 400

Folder = Annotated[str, Meta(description="Where to look; the working directory if left out.")]


class GlobArguments(Arguments, frozen=True):
    pattern: Annotated[str, Meta(description="Such as `*.py` or `src/**/*.{ts,tsx}`.")]
    path: Folder = "."


class GrepArguments(Arguments, frozen=True):
    pattern: Annotated[str, Meta(description="A regular expression, matched within a line.")]
    path: Folder = "."
    include: Annotated[str, Meta(description="Only files that fit this glob.")] = "*"
    ignore_case: bool = False


class Found(Struct, frozen=True):
    count: int
    text: str  # a line for each, clipped
    stopped_early: bool = False


async def _glob(args: GlobArguments, context: Context) -> Found:
    files = context.files
    paths = await asyncio.to_thread(_paths, files, files.resolve(args.path), args.pattern)
    return Found(len(paths), context.clipper().clip("\n".join(map(files.display, paths))))


def _paths(files: Files, root: Path, pattern: str) -> list[str]:
    from wcmatch import glob

    root.stat()  # a path that is not there is an error, not "no matches"
    if not root.is_dir():
        return [str(root)]
    anchored = pattern.removeprefix(f"{root}/")
    if anchored.startswith(("/", "../", "~/")):
        raise ToolError("A pattern is relative to `path`; give the folder there.")
    flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.NEGATE | glob.NEGATEALL
    if "/" not in pattern:
        flags |= glob.MATCHBASE
    names = glob.globfilter(files.list(root), anchored.removeprefix("./"), flags=flags)
    return [os.path.join(root, name) for name in names]


async def _grep(args: GrepArguments, context: Context) -> Found:
    import regex

    try:
        flags = regex.MULTILINE | (regex.IGNORECASE if args.ignore_case else 0)
        pattern = regex.compile(args.pattern, flags)
    except regex.error as error:
        raise ToolError(f"The pattern is not a valid regular expression: {error}.") from None
    files, mask = context.files, context.service(FileMasking).mask_for(args.path)
    is_masked = False

    def search(cancelled: threading.Event) -> list[str]:
        nonlocal is_masked
        rows: list[str] = []
        root = files.resolve(args.path)
        for path in _paths(files, root, args.include):
            if path != str(root) and files.is_protected(path):  # The gate checked only the root.
                continue
            for number, line in _matches(path, pattern, cancelled):
                shown = mask(line)  # This comes first, since the excerpt may cut a secret in two.
                is_masked |= shown != line
                rows.append(f"{files.display(path)}:{number}:{_excerpt(shown, pattern)}")
                if len(rows) == MAX_MATCHES:
                    return rows
        return rows

    try:
        rows = await in_thread(search)
    except TimeoutError:
        raise ToolError("The pattern takes too long to match; use a simpler one.") from None
    text = "\n".join([*rows, NOTE] if is_masked else rows)
    return Found(len(rows), context.clipper().clip(text), len(rows) == MAX_MATCHES)


def _excerpt(line: str, pattern: "regex.Pattern[str]") -> str:
    if len(line) <= _LINE_CHARS:
        return line
    match = pattern.search(line, timeout=_SECONDS_PER_BLOCK)
    at = match.start() if match else line.find(MASK)  # The match may have been in a secret.
    left = max(0, min(at - _LINE_CHARS // 4, len(line) - _LINE_CHARS))
    right = left + _LINE_CHARS
    return ("..." if left else "") + line[left:right] + ("..." if right < len(line) else "")


def _matches(
    path: str, pattern: "regex.Pattern[str]", cancelled: threading.Event
) -> Iterator[tuple[int, str]]:
    number = 1
    for block in _blocks(path, cancelled):
        at = 0
        # Searching a block at a time is many times faster than a line at a time.
        while at < len(block) and (match := pattern.search(block, at, timeout=_SECONDS_PER_BLOCK)):
            start = block.rfind("\n", 0, match.start()) + 1
            end = block.find("\n", start)
            if end < 0:
                break
            number += block.count("\n", at, start)
            if match.end() <= end or pattern.search(block[start:end], timeout=_SECONDS_PER_BLOCK):
                yield number, block[start:end]
            at, number = end + 1, number + 1
        number += block.count("\n", at)


def _blocks(path: str, cancelled: threading.Event) -> Iterator[str]:
    """Yield a text file in blocks of whole lines. Links are skipped, as they may lead anywhere."""
    if cancelled.is_set() or os.path.islink(path):
        return
    try:
        file = open_regular(path)
    except OSError:
        return
    with file:
        if is_binary(file):
            return
        while not cancelled.is_set() and (data := file.read(_BLOCK) + file.readline(16 * _BLOCK)):
            text = data.decode(errors="replace").replace("\r\n", "\n")
            yield text if text.endswith("\n") else text + "\n"


def _render(found: Found) -> str:
    if found.stopped_early:
        return f"{found.text}\n[Stopped after {found.count} matches; narrow the search.]"
    return found.text or "No matches."


GLOB = Tool(
    "glob",
    "List the files whose path fits a pattern. A pattern without a slash matches names at any "
    "depth. Files that git ignores are left out.",
    GlobArguments,
    Found,
    _glob,
    _render,
    effect="read",
    group="read",
    needs=lambda args, files: reading(files, args.path),
)
GREP = Tool(
    "grep",
    "Search the text files in a folder, or one file, and get `path:line:text` for each match. "
    "Files that git ignores, and protected ones such as .env, are left out.",
    GrepArguments,
    Found,
    _grep,
    _render,
    effect="read",
    group="read",
    needs=lambda args, files: reading(files, args.path),
)

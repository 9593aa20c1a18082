"""`glob` and `grep`. Both see only the files that .gitignore leaves visible."""

import os
from collections.abc import Callable
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Annotated, TypeVar

from msgspec import Meta, Struct

from wakeline.events.errors import WakelineError
from wakeline.events.secrets.stream import NOTE
from wakeline.tools.builtin.masking import FileMasking
from wakeline.tools.contract import Arguments, Context, Tool, ToolError, reading
from wakeline.tools.system.files import spelt
from wakeline.tools.system.threads import in_thread

if TYPE_CHECKING:
    from wakeline.tools.system.finder import Glob

T = TypeVar("T")

MAX_MATCHES = 10_000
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
    from wakeline.tools.system.finder import Finder

    files, root = context.files, context.files.resolve(args.path)
    if not _is_folder(root):
        return Found(1, files.display(root))
    glob = _glob_in(root, args.pattern)
    names = await _search(lambda cancelled: Finder(root, cancelled).files(glob))
    if is_hidden := files.is_hidden:
        names = [name for name in names if not is_hidden(os.path.join(root, name))]
    prefix = files.display(os.path.join(root, ""))
    text = prefix + spelt(f"\n{prefix}".join(names)) if names else ""
    return Found(len(names), context.clipper().clip(text))


async def _grep(args: GrepArguments, context: Context) -> Found:
    from wakeline.tools.system.finder import Finder, search_options

    files, mask = context.files, context.service(FileMasking).mask_for(args.path)
    root = files.resolve(args.path)
    glob = _glob_in(root, args.include) if _is_folder(root) else None
    folder = root if glob else root.parent
    base = os.path.join(folder, "")
    search = search_options(args.pattern, ignore_case=args.ignore_case, most=MAX_MATCHES)

    def find(cancelled: Event) -> tuple[list[str], bool]:
        # Ripgrep's order varies. Counting comes first, so that the limit keeps the same matches.
        finder = Finder(folder, cancelled)
        counts = finder.count(glob, search) if glob else finder.count_in([root.name], search)
        names, total = [], 0
        for name in sorted(counts):
            if total >= MAX_MATCHES:
                break
            if not (glob and files.is_protected(base + name)):  # The gate checked only the root.
                names.append(name)
                total += counts[name]
        found = []
        for line in finder.lines(names, search):
            shown = mask(line.text)  # This comes first, since the excerpt may cut a secret in two.
            is_masked = shown != line.text
            if len(shown) > _LINE_CHARS:
                shown = _excerpt(shown, mask(line.before_match))
            found.append((line.name, line.number, shown, is_masked))
        found = sorted(found)[:MAX_MATCHES]
        labels = {name: files.display(base + name) for name in names}
        rows = [f"{labels[name]}:{number}:{shown}" for name, number, shown, _ in found]
        return rows, any(is_masked for _, _, _, is_masked in found)

    rows, is_masked = await _search(find)
    text = "\n".join([*rows, NOTE] if is_masked else rows)
    return Found(len(rows), context.clipper().clip(text), len(rows) == MAX_MATCHES)


async def _search(work: Callable[[Event], T]) -> T:
    try:
        return await in_thread(work)
    except WakelineError as error:
        raise ToolError(str(error)) from None


def _is_folder(root: Path) -> bool:
    root.stat()  # a path that is not there is an error, not "no matches"
    return root.is_dir()


def _glob_in(root: Path, pattern: str) -> "Glob":
    from wakeline.tools.system.finder import Glob

    anchored = pattern.removeprefix(f"{root}/")
    if anchored.startswith(("/", "../", "~/")):
        raise ToolError("A pattern is relative to `path`; give the folder there.")
    try:
        return Glob(anchored.removeprefix("./"), any_depth="/" not in pattern)
    except ValueError as error:
        raise ToolError(str(error)) from None


def _excerpt(line: str, before_match: str) -> str:
    # The line has the mask where `before_match` ends, if the match is inside a secret.
    at = len(os.path.commonprefix([line, before_match]))  # noqa: RUF071
    left = max(0, min(at - _LINE_CHARS // 4, len(line) - _LINE_CHARS))
    right = left + _LINE_CHARS
    return ("..." if left else "") + line[left:right] + ("..." if right < len(line) else "")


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

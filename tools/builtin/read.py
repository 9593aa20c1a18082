"""`read`: a page of a text file, with line numbers."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from threading import Event
from typing import Annotated, BinaryIO

from msgspec import Meta, Struct, structs

from wakeline.events import imagefiles
from wakeline.events.secrets.stream import NOTE
from wakeline.tools.builtin.masking import FileMasking
from wakeline.tools.contract import Arguments, Context, FilePath, Tool, ToolError, reading
from wakeline.tools.system.files import is_binary
from wakeline.tools.system.threads import in_thread

PAGE_LINES = 2000
PAGE_CHARS = 60_000
LINE_BYTES = 4_000


class ReadArguments(Arguments, frozen=True):
    file_path: FilePath
    offset: Annotated[int, Meta(ge=0, description="The first line to read, counted from 1.")] = 1
    limit: Annotated[int, Meta(ge=1, description="The most lines to read.")] = PAGE_LINES


class Page(Struct, frozen=True, omit_defaults=True):
    path: str
    offset: int
    lines: list[str]
    more: bool  # the file continues after these
    masked: bool = False  # secret values were replaced in these lines


async def _run(args: ReadArguments, context: Context) -> Page:
    path = context.files.resolve(args.file_path)
    try:
        read = partial(_read, context, path, max(args.offset, 1), args.limit)
        # Handing a small file to a thread would take longer than reading it.
        page = read(Event()) if _is_small(path) else await in_thread(read)
    except FileNotFoundError:
        context.freshness.saw(path, None)
        raise
    text = "\n".join(page.lines)
    shown = context.service(FileMasking).mask_for(args.file_path)(text)
    return page if shown == text else structs.replace(page, lines=shown.split("\n"), masked=True)


def _is_small(path: Path) -> bool:
    """A file that claims to be empty may be endless, as some under /proc are."""
    try:
        return 0 < path.stat().st_size <= PAGE_CHARS
    except OSError:
        return False


def _read(context: Context, path: Path, offset: int, limit: int, cancelled: Event) -> Page:
    name = context.files.display(path)
    with context.files.open(path) as file:
        context.freshness.saw_open(path, file, is_excerpt=offset > 1 or limit < PAGE_LINES)
        if is_binary(file):
            if imagefiles.media_type(file.read(12)):
                raise ToolError(f"{name} is an image; look at it with `read_image`.")
            raise ToolError(f"{name} is binary, or not UTF-8; inspect it with a command.")
        lines: list[str] = []
        size = 0
        for line in islice(_lines(file, cancelled), min(offset - 1, 1 << 62), None):
            size += len(line) + 8
            if len(lines) == limit or size > PAGE_CHARS:
                return Page(name, offset, lines, more=True)
            lines.append(line)
    if offset > 1 and not lines:
        raise ToolError(f"{name} has fewer than {offset} lines.")
    return Page(name, offset, lines, more=False)


def _lines(file: BinaryIO, cancelled: Event) -> Iterator[str]:
    while not cancelled.is_set() and (line := file.readline(LINE_BYTES)):
        rest, cut = line, 0
        while rest and not rest.endswith(b"\n") and not cancelled.is_set():
            rest = file.readline(1 << 20)
            cut += len(rest.rstrip(b"\r\n"))
        text = line.decode(errors="replace").removesuffix("\n").removesuffix("\r")
        yield f"{text.rstrip(chr(0xFFFD))} [... {cut} more bytes in this line]" if cut else text


def _render(page: Page) -> str:
    if not page.lines:
        return "[The file is empty.]"
    rows = [f"{number}\t{line}" for number, line in enumerate(page.lines, page.offset)]
    if page.more:
        rows.append(f"[The file goes on: read from offset {page.offset + len(page.lines)}.]")
    return "\n".join([*rows, NOTE] if page.masked else rows)


READ = Tool(
    "read",
    "Read a text file. Each line comes after its number and a tab, which are not part of the "
    "file. A long file comes in pages. To read several files, make all the calls at once.",
    ReadArguments,
    Page,
    _run,
    _render,
    effect="read",
    group="read",
    needs=lambda args, files: reading(files, args.file_path),
)

"""`write` and `edit`. Both are atomic, and keep a file's mode, line ends and byte order mark."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from wakeline.events.secrets import MASK
from wakeline.tools.builtin import edit_hints
from wakeline.tools.builtin.masking import ADVICE, FileMasking
from wakeline.tools.contract import Arguments, Context, FilePath, Tool, ToolError, writing
from wakeline.tools.system.diffs import unified_diff
from wakeline.tools.system.files import Files
from wakeline.tools.system.freshness import SIZE_LIMIT

BOM = "\ufeff"


class WriteArguments(Arguments, frozen=True):
    file_path: FilePath
    content: Annotated[str, Meta(description="The whole new content.")]


class EditArguments(Arguments, frozen=True):
    file_path: FilePath
    old_string: Annotated[str, Meta(min_length=1, description="The exact text to replace.")]
    new_string: Annotated[str, Meta(description="The text to put in its place.")]
    replace_all: Annotated[bool, Meta(description="Replace every occurrence.")] = False


class Written(Struct, frozen=True):
    path: str
    created: bool
    size: int  # bytes
    diff: str  # unified, without file headers; empty for a new file, whose content is in the call


class Edited(Struct, frozen=True):
    path: str
    replacements: int
    diff: str


class _Mismatch(ToolError):
    """`old_string` is not in the file exactly once. `hint` shows lines of it, through a mask."""

    def __init__(self, message: str, text: str, hint: Callable[[edit_hints.Mask], str]) -> None:
        super().__init__(message)
        self.hint = None if "\0" in text else hint  # `read` does not show a binary file either.


class _Change(NamedTuple):
    path: Path
    before: str | None  # None for a new file
    after: str
    replacements: int = 1

    @property
    def diff(self) -> str:
        return unified_diff(self.before or "", self.after)

    def make(self, context: Context) -> int:
        data = self.after.encode(errors="surrogateescape")
        context.files.write(self.path, data)
        context.freshness.saw(self.path, data)
        return len(data)


async def _write(args: WriteArguments, context: Context) -> Written:
    _check_fresh(args.file_path, context, replaces_all=True)
    change = _plan_write(args, context.files)
    context.service(FileMasking).check_change(change.before, change.after)
    size = change.make(context)
    diff = "" if change.before is None else context.clipper().clip(change.diff)
    return Written(context.files.display(change.path), change.before is None, size, diff)


async def _edit(args: EditArguments, context: Context) -> Edited:
    _check_fresh(args.file_path, context, replaces_all=False)
    masking = context.service(FileMasking)
    try:
        change = _plan_edit(args, context.files)
    except _Mismatch as error:
        hint = error.hint and error.hint(masking.mask_for(args.file_path))
        raise ToolError(f"{error}\n{hint}" if hint else str(error)) from None
    masking.check_change(change.before, change.after)
    change.make(context)
    diff = context.clipper().clip(change.diff)
    return Edited(context.files.display(change.path), change.replacements, diff)


def _check_fresh(name: str, context: Context, replaces_all: bool) -> None:
    if objection := context.freshness.objection(context.files.resolve(name), replaces_all):
        raise ToolError(objection)


def _plan_write(args: WriteArguments, files: Files) -> _Change:
    path = files.resolve(args.file_path, creates=True)
    try:
        before = _load(path, files)
    except FileNotFoundError:
        return _Change(path, None, args.content)
    after = _in_style_of(before, args.content)
    if before.startswith(BOM) and not after.startswith(BOM):
        after = BOM + after
    return _Change(path, before, after)


def _plan_edit(args: EditArguments, files: Files) -> _Change:
    path = files.resolve(args.file_path)
    name, before = files.display(path), _load(path, files)
    if args.old_string == args.new_string:
        raise ToolError("old_string and new_string are the same, so there is nothing to change.")
    # `read` hides line ends, so a newline from the model stands for either kind.
    old = re.compile(r"\r?\n".join(map(re.escape, re.split(r"\r?\n", args.old_string))))
    found = list(islice(_matches(old, before), edit_hints.MOST_MATCHES + 1))
    if not found and MASK in args.old_string:
        raise ToolError(f"old_string is not in {name}. {ADVICE}")
    if not found:
        raise _Mismatch(
            f"old_string is not in {name}. Read the file again and copy the text exactly, "
            "with its indentation and without line numbers.",
            before,
            partial(edit_hints.nearest, before, args.old_string),
        )
    if len(found) > 1 and not args.replace_all:
        raise _Mismatch(
            f"old_string is in {name} more than once. Include more of the lines around it, "
            "or set replace_all.",
            before,
            partial(edit_hints.matches, before, found),
        )
    new = _in_style_of(before, args.new_string)
    return _Change(path, before, *old.subn(lambda _: new, before))


def _matches(old: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """Unlike `finditer`, it yields matches that overlap."""
    at = 0
    while match := old.search(text, at):
        yield match
        at = match.start() + (2 if match[0].startswith("\r\n") else 1)


def _load(path: Path, files: Files) -> str:
    with files.open(path) as file:
        data = file.read(SIZE_LIMIT + 1)
    if len(data) > SIZE_LIMIT:
        raise ToolError(f"The file is over {SIZE_LIMIT >> 20} MiB; change it with a command.")
    return data.decode(errors="surrogateescape")  # bytes that are not UTF-8 go back as they were


def _in_style_of(file_text: str, text: str) -> str:
    mostly_crlf = 2 * file_text.count("\r\n") > file_text.count("\n")
    return re.sub(r"\r?\n", "\r\n", text) if mostly_crlf else text


def _render_written(value: Written) -> str:
    return f"{'Created' if value.created else 'Replaced'} {value.path} ({value.size} bytes)."


def _render_edited(value: Edited) -> str:
    places = "1 place" if value.replacements == 1 else f"{value.replacements} places"
    return f"Edited {value.path} in {places}."


WRITE = Tool(
    "write",
    "Create a file, with any missing folders, or replace all of one. To change part of a file, "
    "use edit.",
    WriteArguments,
    Written,
    _write,
    _render_written,
    effect="workspace",
    group="write",
    needs=lambda args, files: writing(files, args.file_path),
    preview=lambda args, files: _plan_write(args, files).diff,
)
EDIT = Tool(
    "edit",
    "Replace exact text in a file that you have read. old_string must occur once, unless "
    "replace_all is set.",
    EditArguments,
    Edited,
    _edit,
    _render_edited,
    effect="workspace",
    group="write",
    needs=lambda args, files: writing(files, args.file_path),
    preview=lambda args, files: _plan_edit(args, files).diff,
)

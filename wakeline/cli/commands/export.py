"""`wakeline export`"""

import io
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from wakeline.cli import options, terminal
from wakeline.events.errors import UsageError, WakelineError

_BATCH_CHARS = 1 << 16
_SUFFIXES = {".html": "html", ".htm": "html", ".jsonl": "jsonl", ".ndjson": "jsonl"}


def export(
    session: options.SessionRef,
    format_: Annotated[
        Literal["markdown", "html", "jsonl"] | None,
        Option(
            "--format",
            metavar="FORMAT",
            help="markdown, html or jsonl. If left out, by the suffix of FILE, or else markdown.",
        ),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write here, not to stdout.")
    ] = None,
    no_mask: Annotated[bool, Option("--no-mask", help="Leave secrets as they are.")] = False,
    no_images: Annotated[
        bool, Option("--no-images", help="Only name the images, which cannot be masked.")
    ] = False,
    root: options.Root = None,
) -> int:
    """Write a session and its children as Markdown, one HTML page or JSON lines."""
    from wakeline.cli import lookup
    from wakeline.cli.views.sessions import report_damage
    from wakeline.replay.export import html, jsonl, markdown
    from wakeline.replay.export.document import Document

    log = lookup.for_reading(root, session)
    target = None if output is None or str(output) == "-" else _writable(output)
    chosen = format_ or _SUFFIXES.get(output.suffix.lower() if output else "", "markdown")
    with_images = not no_images and chosen != "jsonl"
    document = Document.read(log, masked=not no_mask, env=os.environ, with_images=with_images)
    if not document.summaries[0].format:
        return report_damage(document.summaries[:1])
    writers = {"markdown": markdown.text, "html": html.page, "jsonl": jsonl.lines}
    pieces = _in_batches(writers[chosen](document))
    if target:
        _write(target, pieces)
    else:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # whatever the locale
        for piece in pieces:
            terminal.out(piece.removesuffix("\n"))
    terminal.note(f"wrote {output}; {document.masking}" if target else document.masking, "dim")
    return report_damage(document.summaries)


def _in_batches(pieces: Iterable[str]) -> Iterator[str]:
    """Join small pieces into larger ones that end with a line."""
    batch, size = [], 0
    for piece in pieces:
        batch.append(piece)
        size += len(piece)
        if size >= _BATCH_CHARS and piece.endswith("\n"):
            yield "".join(batch)
            batch, size = [], 0
    if size:
        yield "".join(batch)


def _writable(output: Path) -> Path:
    from wakeline.events.reader import header_of
    from wakeline.events.store import is_database, version_in

    target = Path(os.path.realpath(output.expanduser()))
    if not target.parent.is_dir():
        raise UsageError(f"-o {output}: there is no folder {target.parent}")
    if target.exists() and not target.is_file():
        raise UsageError(f"-o {output} is not a regular file; leave -o out to write to stdout")
    if version_in(target.name) is not None or header_of(target) or is_database(target):
        raise UsageError(f"-o {output} would replace a session's log; choose another name")
    return target


def _write(target: Path, pieces: Iterable[str]) -> None:
    from wakeline.events import disk

    try:
        disk.write_private(target, map(str.encode, pieces))
    except OSError as error:
        raise WakelineError(f"cannot write {target}: {error.strerror}") from None

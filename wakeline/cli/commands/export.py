"""`wakeline export`"""

import io
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from wakeline.cli import options, terminal
from wakeline.events.errors import UsageError, WakelineError
from wakeline.replay.export.formats import FORMATS, Format, by_suffix

if TYPE_CHECKING:
    from wakeline.replay.export.document import Document

    FormatName = str
else:
    FormatName = Literal[tuple(FORMATS)]

_BATCH_CHARS = 1 << 16


def export(
    session: Annotated[
        str | None,
        options.session_argument(
            f"{options.SESSION_HELP} Omit it to export all sessions as Parquet."
        ),
    ] = None,
    format_: Annotated[
        FormatName | None,
        Option(
            "--format",
            metavar="FORMAT",
            help=f"Choose one of {', '.join(FORMATS)}. By default, the extension of FILE decides, "
            "or else it is markdown.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Write to this file instead of standard output. For Parquet, name a folder.",
        ),
    ] = None,
    no_mask: Annotated[bool, Option("--no-mask", help="Do not mask secrets.")] = False,
    no_images: Annotated[
        bool,
        Option(
            "--no-images",
            help="Replace images with their names. Secrets in images cannot be masked.",
        ),
    ] = False,
    endpoint: Annotated[
        str | None,
        Option(
            metavar="URL", help="Send the otlp trace to this OpenTelemetry collector over HTTP."
        ),
    ] = None,
    with_content: Annotated[
        bool, Option("--with-content", help="Include prompts and tool results in the otlp trace.")
    ] = False,
    status: options.Statuses = None,
    folder: options.Folder = None,
    since: options.Since = None,
    until: options.Until = None,
    limit: Annotated[
        int | None,
        Option("--limit", "-n", min=1, metavar="N", help="Export only the newest N sessions."),
    ] = None,
    root: options.Root = None,
    everywhere: options.All = False,
) -> int:
    """Export a session as a document, a trace or data.

    With --format parquet and no SESSION, this exports many sessions as tables. Secrets are masked
    by default.
    """
    from wakeline.cli import lookup
    from wakeline.cli.views.sessions import report_damage

    chosen = FORMATS[format_ or by_suffix(output.suffix if output else "")]
    output = None if str(output) == "-" else output
    if not chosen.is_trace and (with_content or endpoint is not None):
        raise UsageError("--endpoint and --with-content are for --format otlp")
    if output and endpoint is not None:
        raise UsageError("choose -o or --endpoint, not both")
    if session is not None and (status or folder or since or until or limit):
        raise UsageError(
            "--status, --dir, --since, --until and --limit choose sessions for --format parquet; "
            "leave out either them or SESSION"
        )
    if chosen.has_tables:
        from wakeline.cli import tables

        export_tables = tables.TableExport(chosen, output, masked=not no_mask)
        if session is not None:
            return export_tables.of_session(lookup.for_reading(root, session))
        return export_tables.of_stores(root, everywhere, status, folder, since, until, limit)
    if session is None:
        raise UsageError(
            "name a SESSION, such as `last`; only --format parquet takes a whole store"
        )

    from wakeline.replay.export.document import Document

    log = lookup.for_reading(root, session)
    target = _writable(output) if output else None
    with_images = chosen.has_images and not no_images
    document = Document.read(log, masked=not no_mask, env=os.environ, with_images=with_images)
    if not document.summaries[0].format:
        return report_damage(document.summaries[:1])
    if endpoint is not None:
        done = _send(document, endpoint, with_content)
    else:
        _put(document, chosen, target, with_content)
        done = f"wrote {output}; " if target else ""
    terminal.note(done + document.masking, "dim")
    return report_damage(document.summaries)


def _put(document: "Document", format_: Format, target: Path | None, with_content: bool) -> None:
    write = format_.load()
    pieces = _in_batches(write(document, with_content=True) if with_content else write(document))
    if target:
        _write(target, pieces)
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # whatever the locale
    for piece in pieces:
        terminal.out(piece.removesuffix("\n"))


def _send(document: "Document", endpoint: str, with_content: bool) -> str:
    import asyncio

    from wakeline.replay.export import otlp
    from wakeline.replay.export.collector import Collector
    from wakeline.replay.labels import count

    collector = Collector(endpoint, os.environ)
    sent = asyncio.run(collector.send(otlp.spans(document, with_content)))
    return f"sent {count(sent, 'span')} to {collector.name}; "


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
    from wakeline.events.store import is_database, log_in, version_in

    target = Path(os.path.realpath(output.expanduser()))
    if not target.parent.is_dir():
        raise UsageError(f"-o {output}: there is no folder {target.parent}")
    if target.exists() and not target.is_file():
        raise UsageError(f"-o {output} is not a regular file; leave -o out to write to stdout")
    database = Path(re.sub(r"-(wal|shm|journal)$", "", str(target)))
    # Of the logs in one folder, only the one with the newest format is read.
    hides_log = version_in(target.name) is not None and log_in(target.parent)
    if hides_log or header_of(target) or is_database(database):
        raise UsageError(f"-o {output} would replace a session's log; choose another name")
    return target


def _write(target: Path, pieces: Iterable[str]) -> None:
    from wakeline.events import disk

    try:
        disk.write_private(target, map(str.encode, pieces))
    except OSError as error:
        raise WakelineError(f"cannot write {target}: {error.strerror}") from None

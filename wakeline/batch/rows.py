"""Reads a batch file, in JSON lines or CSV, and collects everything that is wrong with it."""

import csv
import io
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from wakeline.events import jsontext
from wakeline.events.errors import UsageError
from wakeline.runtime.config import yamlfile

MAX_TASKS = 10_000
COLUMNS = ("prompt", "id", "workflow", "project", "ref", "model", "role")
_MAX_ID = 200  # characters
_HEADER_WITHIN = 10  # lines, since a spreadsheet may have a title above it
_NO_DELIMITER = "\ud800"  # Text that was decoded from a file does not contain it.

_Cells = Sequence[tuple[str, Any]]  # each value with the name of its column


class Row(NamedTuple):
    line: int
    prompt: str
    id: str | None = None
    workflow: str | None = None
    project: str | None = None
    ref: str | None = None
    model: str | None = None
    role: str | None = None


class Findings:
    """Faults or warnings about a file. One that holds for many lines is said once."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lines: dict[str, list[int]] = {}

    def add(self, line: int, text: str) -> None:
        self._lines.setdefault(text, []).append(line)

    def said(self) -> list[str]:
        found = sorted((sorted(set(lines)), text) for text, lines in self._lines.items())
        return [f"{self._path}, {_ranges(lines)}: {text}" for lines, text in found]


def _ranges(lines: list[int]) -> str:
    known = set(lines)
    firsts = (line for line in lines if line - 1 not in known)
    lasts = (line for line in lines if line + 1 not in known)
    spans = (str(a) if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True))
    return f"{'line' if len(lines) == 1 else 'lines'} {', '.join(spans)}"


def read(path: Path, faults: Findings, warnings: Findings) -> list[Row]:
    """Return the rows that have a prompt. Raises `UsageError` if the file cannot be read at all."""
    text = _text_of(path)
    if text.lstrip().startswith("[") and path.suffix.lower() not in (".csv", ".tsv"):
        raise UsageError(f"{path} is a JSON list; write one task on each line, as `jq -c .[]` does")
    is_json = text.lstrip().startswith("{") or path.suffix.lower() in (".jsonl", ".ndjson")
    records = _json_records(text, faults) if is_json else _csv_records(text, faults, warnings)
    rows, first_lines = [], dict[str, int]()
    for count, (line, cells) in enumerate(records, 1):
        if count > MAX_TASKS:
            raise UsageError(f"{path} is over the limit of {MAX_TASKS:,} tasks; split it")
        if cells is None:
            continue
        fields = _fields(line, cells, faults)
        if (name := fields.get("id")) and first_lines.setdefault(name, line) != line:
            faults.add(line, f"the id `{name}` is already on line {first_lines[name]}")
        if "prompt" in fields:
            rows.append(Row(line, **fields))
        elif not any(name == "prompt" and not _is_blank(value) for name, value in cells):
            faults.add(line, "a task needs a `prompt`")
    return rows


def _text_of(path: Path) -> str:
    data = yamlfile.read(path)
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(
            f"{path}, line {line}: this is not UTF-8; save the file as CSV UTF-8 or as JSON lines"
        ) from None
    return io.StringIO(text, newline=None).read()


def _name(column: str) -> str:
    return column.strip().lower()


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _check_columns(line: int, names: Sequence[str], faults: Findings) -> None:
    seen = set()
    for name in names:
        if name not in COLUMNS:
            hint = yamlfile.suggestion(name[:80], COLUMNS)
            faults.add(line, f"unknown column `{name[:80]}`; {hint}")
        elif name in seen:
            faults.add(line, f"`{name}` is given twice")
        seen.add(name)


def _fields(line: int, cells: _Cells, faults: Findings) -> dict[str, str]:
    fields = {}
    for name, value in cells:
        if name not in COLUMNS or _is_blank(value):
            continue
        if not isinstance(value, str):
            faults.add(line, f"`{name}` must be text")
        elif "\0" in value or jsontext.well_formed(value) != value:
            faults.add(line, f"`{name}` has a NUL or half of a surrogate pair")
        elif name == "id" and (len(value) > _MAX_ID or "\n" in value.strip()):
            faults.add(line, f"an id is one line of at most {_MAX_ID} characters")
        else:
            fields[name] = value.strip()
    return fields


def _json_records(text: str, faults: Findings) -> Iterator[tuple[int, _Cells | None]]:
    """A number stays as it was written, so that the ref 1.10 does not become 1.1."""
    decoder = json.JSONDecoder(object_pairs_hook=tuple, parse_int=str, parse_float=str)
    for line, content in enumerate(io.StringIO(text), 1):
        if not (content := content.strip().removeprefix("\ufeff")):  # Joined files have BOMs.
            continue
        try:
            pairs = decoder.decode(content)
        except (json.JSONDecodeError, RecursionError) as error:
            pairs, cause = None, getattr(error, "msg", "it is nested too deeply")
        else:
            cause = "it is another kind of value"
        if isinstance(pairs, tuple):
            cells = [(_name(key), value) for key, value in pairs]
            _check_columns(line, [name for name, _ in cells], faults)
            yield line, cells
        else:
            faults.add(line, f'each line must be a JSON object like {{"prompt": "…"}} ({cause})')
            yield line, None


def _csv_records(
    text: str, faults: Findings, warnings: Findings
) -> Iterator[tuple[int, _Cells | None]]:
    csv.field_size_limit(yamlfile.SIZE_LIMIT)
    lines = io.StringIO(text.lstrip("\n"))
    blank = len(text) - len(text.lstrip("\n"))
    if not (header := _header(lines, blank, warnings)):
        if text.strip():
            faults.add(blank + 1, "the first row must name the columns, and one must be `prompt`")
        return
    above, names, delimiter = header
    _check_columns(above, list(filter(None, names)), faults)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        line = above + reader.line_num + 1
        try:
            values = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            faults.add(line, f'bad quoting ({error}); inside quotes, write a quote as ""')
            yield line, None
            continue
        if not "".join(values).strip() or list(map(_name, values)) == names:
            continue
        named = [*names, *[""] * (len(values) - len(names))]
        cells = list(zip(named, values, strict=False))
        if any(value.strip() for name, value in cells if not name):
            faults.add(line, f"a cell has no column; put text with {delimiter!r} in quotes")
            yield line, None
        else:
            yield line, cells


def _header(
    lines: io.StringIO, above: int, warnings: Findings
) -> tuple[int, list[str], str] | None:
    """Read up to the header. Returns its line, its names and the delimiter that it uses."""
    for line in range(above + 1, above + _HEADER_WITHIN + 1):
        content = lines.readline()
        for delimiter in (_NO_DELIMITER, ",", ";", "\t", "|"):  # A single column needs none.
            with suppress(csv.Error):
                cells = next(csv.reader([content], delimiter=delimiter, skipinitialspace=True), [])
                if "prompt" in (names := list(map(_name, cells))):
                    return line, names, delimiter
        if content.strip(' ,;\t\n"') and not content.startswith("sep="):
            warnings.add(line, "this is above the names of the columns, so it is not a task")
    return None

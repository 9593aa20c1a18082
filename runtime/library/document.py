"""Reads a Markdown file with YAML front matter, as leniently as Claude Code does."""

import json
import re
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import webencodings

from wakeline.events import jsontext
from wakeline.events.errors import UsageError
from wakeline.runtime.config import yamlfile
from wakeline.tools.system.files import open_real

SIZE_LIMIT = 256 * 1024
_FRONT_LIMIT = 16 * 1024  # characters; the YAML parser is slow
_FENCE = re.compile(r"^---[ \t\u00a0]*$\n?", re.MULTILINE)
_CURLY_QUOTED = re.compile("\u201c[^\u201c\u201d]*\u201d|\u2018[^\u2018\u2019]*\u2019")
_KEYS = (
    "name|description|when_to_use|argument-hint|allowed-tools|tools|disallowedTools|model|maxTurns|"
    "skills|color|license|metadata|permissionMode|disable-model-invocation|user-invocable"
)
# A hint such as `[file] [line]` is text, whatever YAML makes of it.
_HINT = re.compile(r"^(argument-hint):[ \t]+(\[.*)", re.MULTILINE)
_PROSE = re.compile(
    rf"^(description|when_to_use|allowed-tools):[ \t]+(?![|>])(.*(?:\n(?!(?:{_KEYS})\s*:).*)*)",
    re.MULTILINE,
)


class Malformed(Exception):
    pass


class Document(NamedTuple):
    fields: dict[Any, Any]
    body: str

    def text(self, key: str) -> str:
        """Return the value on one line, or an empty text."""
        value = self.fields.get(key)
        if isinstance(value, dict | list):
            raise Malformed(f"`{key}` must be text; put it in quotes")
        line = "" if value is None else " ".join(jsontext.well_formed(str(value)).split())
        return line[1:-1] if _CURLY_QUOTED.fullmatch(line) else line

    def flag(self, key: str, default: bool) -> bool:
        value = self.text(key).lower()
        if value not in ("", "true", "yes", "false", "no"):
            raise Malformed(f"`{key}` must be true or false")
        return value in ("true", "yes") if value else default

    def names(self, key: str) -> list[str] | None:
        """A list may be written as one text. Returns None if the key has no value."""
        value = self.fields.get(key)
        if value is None:
            return None
        if isinstance(value, str):
            value = re.findall(r"(?:[^\s,(]|\([^)]*\)?)+", value)
        if not (isinstance(value, list) and all(type(one) is str for one in value)):
            raise Malformed(f"`{key}` must be a list of names")
        return [name.strip("\u201c\u201d\u2018\u2019") for name in value]


def read(real: Path) -> Document:
    """Raises `Malformed` with the cause."""
    try:
        with open_real(real) as file:
            data = file.read(SIZE_LIMIT + 1)
    except OSError as error:
        raise Malformed(f"it cannot be read: {error.strerror}") from None
    if len(data) > SIZE_LIMIT:
        raise Malformed(f"it is over the limit of {SIZE_LIMIT >> 10} KiB")
    return _parse(data)


@lru_cache(maxsize=1024)
def _parse(data: bytes) -> Document:
    try:
        text: str = webencodings.decode(data, "utf-8", errors="strict")[0]
    except UnicodeDecodeError:
        raise Malformed("it is not UTF-8; save it as UTF-8") from None
    if "\0" in text:
        raise Malformed("it has NUL bytes; save it as UTF-8")
    text = re.sub(r"\r\r?\n|\r", "\n", text).strip()
    if re.match(r"```\w*\s*\n---\s*\n", text):
        raise Malformed("its front matter is in a Markdown fence; take the fence away")
    if not _FENCE.match(text):
        return Document({}, text)
    _, front, *body = _FENCE.split(text, maxsplit=2)
    if not body:
        raise Malformed("its front matter has no closing `---`")
    if len(front) > _FRONT_LIMIT:
        raise Malformed(f"its front matter is over the limit of {_FRONT_LIMIT:,} characters")
    front = front.replace("\u00a0", " ")  # A copy from a web page has no-break spaces.
    return Document(_fields(_HINT.sub(_quoted, front)), body[0].strip())


def _fields(front: str) -> dict[Any, Any]:
    """Real descriptions have unquoted colons, so prose is quoted if the YAML is not valid."""
    try:
        fields = _yaml(front)
    except UsageError as error:
        try:
            fields = _yaml(_PROSE.sub(_quoted, front))
        except UsageError:
            raise Malformed(str(error)) from None
    if not isinstance(fields, dict | None):
        raise Malformed("its front matter is not a list of `key: value` lines")
    return fields or {}


def _yaml(front: str) -> Any:
    """The added line stands for the fence, so that an error has the file's line number."""
    return yamlfile.document(f"\n{front}".encode(), "its front matter")


def _quoted(found: re.Match[str]) -> str:
    return f"{found[1]}: {json.dumps(found[2].strip(), ensure_ascii=False)}"

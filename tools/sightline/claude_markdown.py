"""Parses an instruction file's text as Claude Code does."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import PurePath, PurePosixPath
from typing import NamedTuple

from wakeline.events import jsontext
from wakeline.events.markdown import Parser

_FRONT_MATTER = re.compile(r"(?s)---[ \t]*\r?\n(.*?)^---[ \t]*(?:\r?\n|\Z)", re.MULTILINE)
_IMPORT = re.compile(r"(?:^|\s)@(?=[A-Za-z0-9._~/-])((?:[^\s\\]|\\ )+)")
_COMMENT = re.compile(r"(?s)<!--.*?-->|(<!--.*)")  # one that is never closed stays
# This is a rough reading of fences and spans, for a text that is past the parser's limits.
_CODE = re.compile(r"(?s)```.*?(?:```|\Z)|`[^`\n]*`")
MAX_HOPS = 4
# This list was found by trial. Files with no extension are imported too, but not .mdx, .mdc or
# .jsonl.
_IMPORTED = """
    md txt text rst adoc asciidoc org tex json yaml yml toml xml csv html htm css scss sass less js
    ts tsx jsx mjs cjs mts cts py pyi rb erb go rs java kt kts scala c cpp cc cxx h hpp cs swift sh
    bash zsh fish ps1 bat env ini cfg conf config properties sql graphql gql proto vue svelte astro
    ejs hbs php pl pm lua r dart ex exs erl clj hs elm ml cmake make gradle lock log diff patch
"""


class Document(NamedTuple):
    says_something: bool
    imports: list[str]
    is_deferred: bool  # As a rule file, it loads only once a file that fits its `paths:` is read.


def parse(text: str) -> Document:
    text = jsontext.well_formed(text.removeprefix("\ufeff"))
    front = _FRONT_MATTER.match(text)
    prose, says_something = [], False
    body = text[front.end() :] if front else text
    if (tokens := Parser("commonmark").tokens(body)) is None:
        prose, says_something = [_CODE.sub("", _COMMENT.sub(r"\1", body))], bool(body.strip())
    for token in tokens or ():
        if token.type == "html_block" and token.content.lstrip().startswith("<!--"):
            prose.append(_COMMENT.sub(r"\1", token.content))
            says_something |= bool(prose[-1].strip())
        else:
            says_something = True
            prose += [child.content for child in token.children or () if child.type == "text"]
    named = (found for part in prose for found in _IMPORT.findall(part))
    imports = [name.partition("#")[0].replace("\\ ", " ") for name in named]
    return Document(says_something, imports, bool(front and _paths(front[1]) - {"**"}))


def import_paths(name: str, folder: PurePath, home: PurePath) -> Iterator[PurePosixPath]:
    """Yield the paths that an import may mean. The first that is a file counts."""
    for spelling in (name, name.rstrip(".,;:!?)]}")):
        given = home / spelling[2:] if spelling[:2] == "~/" else folder / spelling
        path = PurePosixPath(posixpath.normpath(given))
        if path.suffix[1:].lower() in ("", *_IMPORTED.split()):
            yield path


def _paths(front_matter: str) -> set[str]:
    """Parse `paths:` loosely, since Claude Code accepts invalid YAML like `paths: *.py`."""
    found = re.search(r"(?m)^paths[ \t]*:(.*(?:\n(?:[ \t-].*|\r?))*)", front_matter)
    value = re.sub(r"(?m)(^|\s)#.*|^[ \t]*- ", "", found[1]) if found else ""
    patterns = (part.strip(" \t\r[]'\"") for part in re.split(r"[,\n]", value))
    return {pattern.removesuffix("/**") for pattern in patterns} - {"", "null", "~"}

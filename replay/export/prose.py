"""Renders the Markdown that models write. Raw HTML, images and unsafe links stay as text."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from markdown_it.token import Token
from markupsafe import Markup

from wakeline.events.markdown import Parser

_WEB = re.compile(r"(?i)https?://|mailto:")
# Most remarks between calls are one line with no character that Markdown or HTML acts on.
_SENTENCE = re.compile(r"[A-Za-z][A-Za-z0-9 .,:;'?!()/-]*+(?<! )")


class _Restricted(Parser):
    def validateLink(self, url: str) -> bool:
        return bool(_WEB.match(url))


class _Permissive(Parser):
    """Accepts every link, in order to find everything that another renderer might act on."""

    def validateLink(self, url: str) -> bool:
        return True


def as_html(text: str) -> Markup:
    if _SENTENCE.fullmatch(text):
        return Markup(f"<p>{text}</p>\n")
    if (tokens := _restricted().tokens(text)) is None:
        return Markup("<pre>{}</pre>").format(text)
    for token in _all(tokens):
        if token.type == "link_open":
            token.attrs |= {"rel": "noopener noreferrer", "target": "_blank"}
        # This is a cell's alignment. The content security policy forbids inline styles.
        elif style := token.attrs.pop("style", None):
            token.attrs["class"] = str(style).removeprefix("text-align:")
    return Markup(_restricted().renderer.render(tokens, _restricted().options, {}))


def is_harmless(text: str) -> bool:
    """Return whether the text is safe to put into a Markdown file unchanged."""
    found: dict[str, Any] = {}
    if (tokens := _permissive().tokens(text, found)) is None:
        return False
    # A link's definition would hold for the whole file, and what is nested deeper is not parsed.
    return not found.get("references") and not any(
        token.type in ("html_block", "html_inline", "image")
        or (token.type == "link_open" and not _WEB.match(str(token.attrs["href"])))
        or token.level > 15
        for token in _all(tokens)
    )


def _all(tokens: Sequence[Token]) -> Iterator[Token]:
    for token in tokens:
        yield token
        yield from token.children or ()


@cache
def _restricted() -> Parser:
    return _Restricted("js-default", {"breaks": True}, disable=["image", "reference"])


@cache
def _permissive() -> Parser:
    return _Permissive("commonmark", enable=["table"])

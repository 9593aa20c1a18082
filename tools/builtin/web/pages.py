"""Converts the body of a response to text."""

import codecs
import re

import webencodings

_HTML = ("text/html", "application/xhtml+xml")
_UNLABELLED = ("", "application/octet-stream")  # what servers call a file that they do not know
_TEXT = re.compile(r"text/.*|.*[/+-](json|ndjson|jsonl|xml|yaml|toml|javascript|sh|sql)")
_DECLARED = re.compile(rb"""(?i)<(?:meta|\?xml)[^<>]*(?:charset|encoding)\s*=\s*["']?([\w.:-]+)""")
# Pages that declare one of these charsets really use its superset, and browsers read them so.
_SUPERSETS = {"iso8859-1": "cp1252", "gb2312": "gb18030", "shift_jis": "cp932", "euc_kr": "cp949"}


def may_be_text(kind: str) -> bool:
    return kind in _UNLABELLED or bool(_TEXT.fullmatch(kind))


def as_text(body: bytes, kind: str, charset: str | None, url: str) -> str | None:
    """Return the body as text, or None if it is not text. A web page becomes Markdown."""
    if not may_be_text(kind):
        return None
    opening = body[:64].lstrip().lower()
    is_html = kind in _HTML or (not kind and opening.startswith((b"<!doctype html", b"<html")))
    if not charset and (is_html or kind.endswith("xml")) and (tag := _DECLARED.search(body[:4096])):
        # The tag was just read as ASCII, so the page is not in UTF-16, whatever it says.
        charset = re.sub(r"(?i)^(utf|ucs)[-_]?(16|32|2|4).*", "utf-8", tag[1].decode())
    text, _ = webencodings.decode(body, _encoding(charset or "utf-8"))
    text = text.encode(errors="replace").decode()  # Some codecs can yield lone surrogates.
    if "\0" in text and not is_html:
        return None
    return _markdown(text, url) if is_html else text


def _encoding(charset: str) -> webencodings.Encoding:
    """Look up a charset among Python's codecs, which know more names than browsers do."""
    try:
        name = codecs.lookup(charset).name
        b"\xff".decode(name, "replace")  # This raises for codecs such as zlib and idna.
    except (LookupError, ValueError):
        return webencodings.UTF8
    return webencodings.Encoding(name, codecs.lookup(_SUPERSETS.get(name, name)))


def _markdown(html: str, url: str) -> str:
    from html_to_markdown import ConversionOptions, PreprocessingOptions, convert

    options = ConversionOptions(
        base_url=url,
        extract_metadata=False,
        compact_tables=True,
        inline_data_media="alt_text_only",
        preprocessing=PreprocessingOptions(remove_forms=False),  # some sites are one big form
    )
    return (convert(html, options).content or "").strip()

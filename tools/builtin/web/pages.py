"""From the body of a response to text."""

import codecs
import re

_HTML = ("text/html", "application/xhtml+xml")
_UNLABELLED = ("", "application/octet-stream")  # what servers call a file that they do not know
_TEXT = re.compile(r"text/.*|.*[/+-](json|ndjson|jsonl|xml|yaml|toml|javascript|sh|sql)")
_DECLARED = re.compile(rb"""(?i)<(?:meta|\?xml)[^<>]*(?:charset|encoding)\s*=\s*["']?([\w.:-]+)""")
_BOMS = {codecs.BOM_UTF8: "utf-8-sig", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
# Pages that name the first are written in the second, and browsers read them so.
_SUPERSETS = {"iso8859-1": "cp1252", "gb2312": "gb18030", "shift_jis": "cp932", "euc_kr": "cp949"}


def may_be_text(kind: str) -> bool:
    return kind in _UNLABELLED or bool(_TEXT.fullmatch(kind))


def as_text(body: bytes, kind: str, charset: str | None, url: str) -> str | None:
    """None if it is not text. A web page becomes Markdown."""
    if not may_be_text(kind):
        return None
    opening = body[:64].lstrip().lower()
    is_html = kind in _HTML or (not kind and opening.startswith((b"<!doctype html", b"<html")))
    if not charset and (is_html or kind.endswith("xml")) and (tag := _DECLARED.search(body[:4096])):
        charset = tag[1].decode()
    text = _decode(body, charset or "utf-8")
    if "\0" in text and not is_html:
        return None
    return _markdown(text, url) if is_html else text


def _decode(body: bytes, charset: str) -> str:
    charset = next((name for mark, name in _BOMS.items() if body.startswith(mark)), charset)
    try:
        name = codecs.lookup(charset).name
        text = body.decode(_SUPERSETS.get(name, name), "replace")
    except (LookupError, ValueError):
        text = body.decode(errors="replace")
    return text.encode(errors="replace").decode()  # some codecs can yield lone surrogates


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

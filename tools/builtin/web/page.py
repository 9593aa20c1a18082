"""The value of `web_fetch`."""

from msgspec import Struct

LIMIT = 200_000  # bytes of a body, after decompression


class Page(Struct, frozen=True):
    url: str  # after redirects
    content_type: str
    text: str
    truncated: bool

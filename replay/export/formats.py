"""The export formats. A format's module is imported only when it is used."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple


class Format(NamedTuple):
    """`writer` is MODULE.FUNCTION in this package.

    It takes a `Document` and yields text. A writer of tables takes a folder and a function that
    reads the `Tables`.
    """

    writer: str
    suffixes: tuple[str, ...] = ()  # of the files that choose this format
    has_images: bool = False
    has_tables: bool = False
    # A trace leaves prompts and results out unless its writer is given `with_content=True`.
    is_trace: bool = False

    def load(self) -> Callable[..., Any]:
        module, function = self.writer.split(".")
        writer: Callable[..., Any] = getattr(import_module(f"{__package__}.{module}"), function)
        return writer


FORMATS = {
    "markdown": Format("markdown.text", has_images=True),
    "html": Format("html.page", (".html", ".htm"), has_images=True),
    "jsonl": Format("jsonl.lines", (".jsonl", ".ndjson")),
    "parquet": Format("parquet.write", has_tables=True),
    "otlp": Format("otlp.text", is_trace=True),
    "atif": Format("atif.text"),
}


def by_suffix(suffix: str) -> str:
    named = (name for name, format_ in FORMATS.items() if suffix.lower() in format_.suffixes)
    return next(named, "markdown")

"""Renders the dashboard's templates.

They extend the HTML export's, with its escaping and filters.
"""

import json
import os
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import ChoiceLoader, Environment, FileSystemLoader

from wakeline.events import jsontext
from wakeline.replay.export import html


def render(template: str, /, **names: Any) -> str:
    return _templates().get_template(f"{template}.html").render(page=template, **names)


def link(page: str, /, **query: object) -> str:
    """Build a page's URL. Ids come from logs and may hold anything, so they go in the query."""
    given = urlencode({name: value for name, value in query.items() if value}, errors="replace")
    path = "/" if page == "sessions" else f"/ui/{page}"
    return f"{path}?{given}" if given else path


def _rounded(number: float) -> str:
    for unit, size in (("B", 1e9), ("M", 1e6), ("k", 1e3)):
        if number >= size:
            return f"{number / size:,.1f}".removesuffix(".0") + unit
    return f"{number:.0f}"


@cache
def _templates() -> Environment:
    shared = html.templates()
    assert shared.loader
    ours = FileSystemLoader(Path(__file__).with_name("templates"))
    environment = shared.overlay(loader=ChoiceLoader([ours, shared.loader]))
    environment.globals = shared.globals | {"link": link}
    environment.filters = shared.filters | {
        "as_text": jsontext.as_text,
        "ascii_json": json.dumps,
        "basename": lambda path: os.path.basename(path or ""),
        "rounded": _rounded,
        "segment": lambda text: quote(text, safe="", errors="replace"),
    }
    return environment

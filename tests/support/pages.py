"""Reads the dashboard's pages without a browser."""

import json
import re
from html import unescape


def page(server, path, expect=200, **query):
    response = server.http.get(path, params=query)
    assert response.status_code == expect, response.text
    return response.text


def words(html):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", html)).split())


def updates(server, id, **held):
    with server.http.sse("/ui/stream", params={"id": id} | held) as source:
        yield from (json.loads(event.data) for event in source if event.data)


def panels(server, id):
    return next(updates(server, id))["panels"]

"""The dashboard. Its pages only read, and are rendered here; they act through the JSON API."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from sse_starlette import EventSourceResponse
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Route

from wakeline.events import attachments, imagefiles
from wakeline.events.errors import NotFound, UsageError, WakelineError
from wakeline.replay.export import html
from wakeline.server.dashboard import diffs, freshness, live, pages, spend, views
from wakeline.server.hub import Hub

# A page function blocks, and returns its template's variables.
Page = Callable[[Hub, Mapping[str, str]], dict[str, Any]]

_PAGES: dict[str, Page] = {
    "sessions": pages.sessions,
    "new": pages.new,
    "inbox": pages.inbox,
    "changes": pages.changes,
    "workers": pages.workers,
    "sightline": pages.sightline,
    "spend": spend.page,
}
_STATIC = Path(__file__).with_name("static")
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def routes(hub: Hub) -> list[BaseRoute]:
    assets = {path.name: path.read_text("utf-8") for path in _STATIC.iterdir()}
    assets["timeline.css"] = html.asset("timeline.css")

    async def show(name: str, status: int = 200, /, **names: Any) -> Response:
        text = await hub.call(
            views.render, name, read_only=hub.read_only, takes_mail=hub.takes_mail, **names
        )
        return HTMLResponse(text, status)

    async def page(request: Request) -> Response:
        name, query = request.path_params.get("name", "sessions"), request.query_params
        try:
            if name == "session":
                return await show(name, summary=await hub.summary(query.get("id", "")))
            if name not in _PAGES:
                raise NotFound("there is no such page")
            tag = await freshness.tag(hub, name)
            if request.headers.get("if-none-match") == tag:
                return Response(status_code=304)
            response = await show(name, **await hub.call(_PAGES[name], hub, query))
            response.headers["etag"] = tag
            return response
        except WakelineError as error:
            status = 400 if isinstance(error, UsageError) else 500
            return await show("error", 404 if isinstance(error, NotFound) else status, error=error)

    async def waiting(_: Request) -> Response:
        return Response(str(len((await hub.listing()).questions)), media_type="application/json")

    async def stream(request: Request) -> Response:
        query = request.query_params
        held = range(pages.number(query, "from", 0), pages.number(query, "to", 0))
        summary = await hub.summary(query.get("id", ""))
        return EventSourceResponse(live.updates(hub, summary, held), send_timeout=60)

    async def transcript(request: Request) -> Response:
        log = await hub.log_of(request.query_params.get("id", ""))
        return HTMLResponse(await hub.call(live.whole, log, hub.store))

    async def review(request: Request) -> Response:
        question, found = await hub.review(request.query_params.get("id", ""))
        files = await hub.call(diffs.split, found.diff, found.files)
        return await show("review", question=question, review=found, files=files)

    async def image(request: Request) -> Response:
        wanted = attachments.Attachment(f"sha256:{request.path_params['digest']}")
        if not (data := await hub.call(attachments.load, hub.store, wanted)):
            raise NotFound("there is no such image")
        return Response(data, media_type=imagefiles.media_type(data))

    async def static(request: Request) -> Response:
        if (name := request.path_params["name"]) not in assets:
            raise NotFound("there is no such file")
        return Response(assets[name], media_type=_TYPES.get(Path(name).suffix))

    return [
        Route("/", page),
        Route("/ui/waiting", waiting),
        Route("/ui/stream", stream),
        Route("/ui/transcript", transcript),
        Route("/ui/review", review),
        Route("/ui/image/{digest}", image),
        Route("/ui/static/{name}", static),
        Route("/ui/{name}", page),
    ]

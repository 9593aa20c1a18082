"""The HTTP API. docs/reference/server.md describes it."""

from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct
from sse_starlette import EventSourceResponse
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from wakeline import __version__
from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError
from wakeline.events.frames import Damage
from wakeline.projections.status import Status
from wakeline.replay.usage.costs import priced
from wakeline.runtime.calls.approvals import Answer, person
from wakeline.server import feed, images, paging
from wakeline.server.hub import Hub, Key, Resumption, Submission
from wakeline.server.responses import body, json, raw_body

_FILTERS = ("thread", "status", "limit", "cursor")


class Note(Struct, forbid_unknown_fields=True):
    note: Annotated[str, Meta(pattern=r"\S")]
    idempotency_key: Key | None = None


class Chosen(Struct, forbid_unknown_fields=True):
    id: str
    selected: tuple[str, ...] = ()
    custom: str | None = None


class Verdict(Struct, forbid_unknown_fields=True):
    decision: Literal["approve", "deny"]
    note: str | None = None
    for_project: bool = False
    answers: tuple[Chosen, ...] = ()


class Api:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub

    def routes(self) -> list[Route]:
        return [
            Route("/health", self.health),
            Route("/runs", self.runs, methods=["GET", "POST"]),
            Route("/runs/{id}", self.run),
            Route("/runs/{id}/events", self.events),
            Route("/runs/{id}/steer", self.steer, methods=["POST"]),
            Route("/runs/{id}/cancel", self.cancel, methods=["POST"]),
            Route("/runs/{id}/resume", self.resume, methods=["POST"]),
            Route("/runs/{id}/repair", self.repair, methods=["POST"]),
            Route(images.PATH, self.upload, methods=["POST"]),
            Route("/inbox", self.inbox),
            Route("/inbox/{id}", self.answer, methods=["POST"]),
        ]

    async def health(self, _: Request) -> Response:
        return json({"status": "ok", "version": __version__})

    async def submit(self, request: Request) -> Response:
        return json(await self._hub.submit(await body(request, Submission), "api"), 202)

    async def runs(self, request: Request) -> Response:
        if request.method == "POST":  # Both methods share one route, so that a 405 lists both.
            return await self.submit(request)
        query = request.query_params
        if unknown := query.keys() - set(_FILTERS):
            raise UsageError(f"no filter `{unknown.pop()}`; choose from {', '.join(_FILTERS)}")
        thread, status = query.get("thread"), ",".join(query.getlist("status"))
        known = get_args(Status)
        statuses = set(status.split(",") if status else known)
        if unknown := statuses - set(known):
            raise UsageError(f"no status `{unknown.pop()}`; choose from {', '.join(known)}")
        page = paging.requested(query.getlist("limit"), query.getlist("cursor"))
        listing = await self._hub.listing(sweep=page is None)

        def answer() -> Response:
            found = (s for s in listing.summaries if s.status in statuses)
            found = (s for s in found if not thread or s.thread == thread)
            rows, cursor = page.cut(found) if page else (list(found), None)
            rows = priced(rows, listing.summaries)
            return json({"runs": rows, "next_cursor": cursor} if page else rows)

        return await self._hub.call(answer)

    async def run(self, request: Request) -> Response:
        return json(await self._hub.summary(request.path_params["id"]))

    async def steer(self, request: Request) -> Response:
        given = await body(request, Note)
        await self._hub.steer(request.path_params["id"], given.note, "api", given.idempotency_key)
        return await self.run(request)

    async def cancel(self, request: Request) -> Response:
        await self._hub.cancel(request.path_params["id"], "api")
        return await self.run(request)

    async def resume(self, request: Request) -> Response:
        given = await body(request, Resumption)
        await self._hub.resume(request.path_params["id"], given)
        return await self.run(request)

    async def repair(self, request: Request) -> Response:
        await self._hub.repair(request.path_params["id"])
        return await self.run(request)

    async def upload(self, request: Request) -> Response:
        self._hub.check_writable()
        data, name = await raw_body(request), request.query_params.get("name")
        return json(await self._hub.call(images.save, self._hub.store, data, name), 201)

    async def inbox(self, _: Request) -> Response:
        return json(await self._hub.questions())

    async def answer(self, request: Request) -> Response:
        verdict = await body(request, Verdict)
        allow = verdict.decision == "approve"
        choices = tuple(
            v.Choice(one.id, one.selected, (one.custom or "").strip() or None)
            for one in verdict.answers
        )
        given = Answer(
            allow, person("api"), verdict.note, for_project=verdict.for_project, answers=choices
        )
        question, warnings = await self._hub.answer(request.path_params["id"], given)
        done = {"id": question.id, "session": question.session, "decision": verdict.decision}
        return json({**done, "warnings": warnings} if warnings else done)

    async def events(self, request: Request) -> Response:
        log = await self._hub.log_of(request.path_params["id"])
        last = request.headers.get("last-event-id", "").strip()
        if last and not (last.isdecimal() and len(last) < 20):
            raise UsageError("Last-Event-ID must be the seq of an event")
        return EventSourceResponse(self._stream(log, int(last or -1)), send_timeout=60)

    async def _stream(self, log: Path, after: int) -> AsyncIterator[bytes]:
        """Stream a log as SSE.

        A workflow run's stream ends with the run, and any other stays open.
        """
        is_run = has_ended = False
        seq = -1
        async for news in feed.follow(self._hub, log):
            if isinstance(news, feed.TextDelta):
                yield b"event: delta\ndata: %s\n\n" % jsontext.encode(news._asdict())
                continue
            if has_ended and not news:
                yield b"event: end\ndata: {}\n\n"
                return
            parts = []
            for record in news:
                if isinstance(record, Damage):
                    if seq >= after:
                        parts.append(b"event: damage\ndata: %s\n\n" % jsontext.encode(record))
                    continue
                seq = record.seq
                is_run |= isinstance(record.data, v.RunStarted)
                if is_run and isinstance(record.data, v.TurnStart | v.TurnEnd):
                    kind = record.data.reason.kind if isinstance(record.data, v.TurnEnd) else None
                    has_ended = kind in ("completed", "error", "aborted")
                if record.seq > after:
                    # A raw carriage return is JSON's white space, but would end an SSE line.
                    line = record.line.replace(b"\r", b"")
                    parts.append(b"id: %d\ndata: %s\n\n" % (record.seq, line))
            if parts:
                yield b"".join(parts)

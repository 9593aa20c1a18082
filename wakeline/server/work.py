"""The routes for a session's changes to files: showing, reviewing, undoing and merging them."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from wakeline.events.errors import Conflict, UsageError, WakelineError
from wakeline.replay.changes import changes
from wakeline.runtime.host.discard import discard
from wakeline.runtime.snapshots.merge import merge
from wakeline.runtime.snapshots.undo import redo, undo
from wakeline.server.hub import Hub
from wakeline.server.responses import body, json


class Trial(Struct, forbid_unknown_fields=True):
    dry_run: bool = False


class Reversal(Trial):
    force: bool = False


class WorkApi:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._home = hub.options.home

    def routes(self) -> list[Route]:
        return [
            Route("/runs/{id}/changes", self.changes),
            Route("/runs/{id}/undo", self.undo, methods=["POST"]),
            Route("/runs/{id}/redo", self.redo, methods=["POST"]),
            Route("/runs/{id}/merge", self.merge, methods=["POST"]),
            Route("/runs/{id}/discard", self.discard, methods=["POST"]),
            Route("/inbox/{id}/review", self.review),
        ]

    async def changes(self, request: Request) -> Response:
        log = await self._hub.log_of(request.path_params["id"])
        return await self._answer(lambda: changes(log, self._home))

    async def review(self, request: Request) -> Response:
        _, review = await self._hub.review(request.path_params["id"])
        return json(review)

    async def undo(self, request: Request) -> Response:
        log, given = await self._writable(request), await body(request, Reversal)
        return await self._answer(
            lambda: asyncio.run(undo(log, self._home, None, given.force, given.dry_run))
        )

    async def redo(self, request: Request) -> Response:
        log, given = await self._writable(request), await body(request, Reversal)
        return await self._answer(
            lambda: asyncio.run(redo(log, self._home, given.force, given.dry_run))
        )

    async def merge(self, request: Request) -> Response:
        log, given = await self._writable(request), await body(request, Trial)
        return await self._answer(lambda: asyncio.run(merge(log, self._home, given.dry_run)))

    async def discard(self, request: Request) -> Response:
        log, given = await self._writable(request), await body(request, Trial)
        return await self._answer(lambda: discard(log, self._home, given.dry_run))

    async def _writable(self, request: Request) -> Path:
        """Of a fleet's session, the work can be merged into the checkout that this serves from."""
        self._hub.check_takes_mail()
        return await self._hub.log_of(request.path_params["id"])

    async def _answer(self, work: Callable[[], Struct]) -> Response:
        """A refusal such as "nothing to undo" comes from the session's state, so it is a 409."""
        try:
            return json(await self._hub.call(work))
        except UsageError:
            raise
        except WakelineError as error:
            raise Conflict(str(error)) from None

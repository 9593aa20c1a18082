"""Puts the server together, and runs it until it is told to stop."""

import asyncio
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException

from wakeline.events.errors import UsageError, WakelineError
from wakeline.server import dashboard, responses, telegram
from wakeline.server.api import Api
from wakeline.server.guard import Guard
from wakeline.server.hub import Hub
from wakeline.server.work import WorkApi
from wakeline.tools.system.signals import stop_signals


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Disable uvicorn's handlers, which would exit before sessions are suspended."""
        yield


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port), backlog=1024)
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        message = f"cannot listen on port {port}: {cause}; choose another with --port"
        raise UsageError(message) from None


async def serve(
    hub: Hub,
    listener: socket.socket,
    token: str,
    on_ready: Callable[[], None],
    say: Callable[[str], None],
) -> None:
    routes = [*Api(hub).routes(), *WorkApi(hub).routes(), *dashboard.routes(hub)]
    handlers = dict.fromkeys((HTTPException, WakelineError, Exception), responses.on_error)
    app = Starlette(routes=routes, exception_handlers=handlers)
    config = uvicorn.Config(
        Guard(app, token, listener.getsockname()[1]),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=2,
    )
    server = _Server(config)

    def stop() -> None:
        hub.is_closing = server.should_exit = True

    for number in stop_signals():
        asyncio.get_running_loop().add_signal_handler(number, stop)
    bridge = telegram.bridge(hub, os.environ, say)
    beside = [asyncio.create_task(bridge)] if bridge else []
    try:
        hub.start()
        on_ready()
        await server.serve([listener])
    finally:
        for task in beside:
            task.cancel()
        await asyncio.gather(*beside, return_exceptions=True)
        await hub.aclose()

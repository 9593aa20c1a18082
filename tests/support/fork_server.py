"""Imports wakeline once, and forks a process for each command. `python fork_server.py SOCKET_FD`

It answers each request with one line of JSON, and ends when the socket closes.
"""

import gc
import json
import os
import pkgutil
import runpy
import socket
import sys
from contextlib import suppress
from importlib import import_module

import wakeline
from wakeline.cli import main

# Wakeline and its libraries import these on first use. Importing them here only saves time.
_USED_LATER = """
    anyio._backends._asyncio genai_prices.data h11 jinja2 jsonschema pexpect
    pydantic.types uvicorn.lifespan.off uvicorn.protocols.http.auto
"""


def import_everything():
    for module in pkgutil.walk_packages(wakeline.__path__, "wakeline."):
        if not module.name.startswith(("wakeline.__main__", "wakeline.testing")):
            import_module(module.name)
    for name in _USED_LATER.split():
        with suppress(ImportError):
            import_module(name)
    gc.freeze()  # A collection in a child would copy every page of memory.


def serve(connection):
    """It returns only in a child, which is then ready to run its command."""
    while True:
        data, streams, _, _ = socket.recv_fds(connection, 1 << 16, 3)
        if not data:
            sys.exit()
        while not data.endswith(b"\n"):
            data += connection.recv(1 << 16)
        request = json.loads(data)
        if "poll" in request:
            ended, status = os.waitpid(request["poll"], os.WNOHANG)
            answer = os.waitstatus_to_exitcode(status) if ended else None
        elif (answer := os.fork()) == 0:
            connection.close()
            return become(streams, **request)
        for stream in streams:
            os.close(stream)
        connection.sendall(json.dumps(answer).encode() + b"\n")


def become(streams, argv, cwd, env):
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = argv


if __name__ == "__main__":
    import_everything()
    serve(socket.socket(fileno=int(sys.argv[1])))
    if sys.argv[0].endswith(".py"):
        runpy.run_path(sys.argv[0], run_name="__main__")
    else:
        main()

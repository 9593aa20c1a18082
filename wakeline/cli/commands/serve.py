"""`wakeline serve`"""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

from wakeline.cli import options, resume_garbage_collection, terminal


def serve(
    port: Annotated[
        int,
        Option(
            min=0, max=65535, metavar="N", help="Listen on this port. Pass 0 for any free port."
        ),
    ] = 8765,
    model: options.Model = None,
    gate: options.Gate = None,
    allow: options.Allow = None,
    sandbox: options.Sandbox = None,
    budget: options.Budget = None,
    trust: options.Trust = False,
    root: Annotated[
        Path | None,
        options.root_option(
            "Show the sessions in another folder, such as ~/.dsh/sessions, read-only. With a "
            "fleet's postgresql:// URL, you can also answer, steer and cancel."
        ),
    ] = None,
    json: options.Json = False,
) -> int:
    """Start the web dashboard and the HTTP API.

    The server listens on loopback, and runs conversations and workflows.
    """
    import asyncio
    import secrets
    from urllib.parse import quote

    from wakeline.cli import databases, foreground
    from wakeline.events import jsontext
    from wakeline.events.errors import UsageError
    from wakeline.events.store import Store
    from wakeline.runtime.setup.resolve import resolve
    from wakeline.server import app
    from wakeline.server.hub import Hub

    resume_garbage_collection()
    token = os.environ.pop("WAKELINE_TOKEN", "").strip() or secrets.token_urlsafe(32)
    if not (token.isascii() and token.isprintable()):
        raise UsageError(
            "WAKELINE_TOKEN contains characters that are not allowed in an HTTP header; set it "
            "again"
        )
    chosen = foreground.options(model, None, gate, allow, sandbox, budget, None, trust=trust)
    if model and root is None:
        try:
            resolve(Path.cwd(), chosen)
        except UsageError as error:  # another project's config may know that model
            terminal.note(f"warning: no session can start in this folder: {error}", "yellow")
    hub = Hub(Store.given(root), chosen, Path.cwd(), read_only=root is not None)
    with app.listen(port) as listener, databases.kept_current(root):
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"

        def on_ready() -> None:
            if json:
                terminal.print_json_line(jsontext.encode({"url": url, "token": token}))
            else:
                terminal.out(f"{url}/?token={quote(token, safe='')}")

        asyncio.run(app.serve(hub, listener, token, on_ready, terminal.note))
    return 0

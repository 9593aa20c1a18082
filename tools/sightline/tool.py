"""`sightline`, bound to the session that calls it."""

import os
from threading import Event

from wakeline.tools.contract import Context, Nothing, Tool, ToolError
from wakeline.tools.sightline import table
from wakeline.tools.sightline.report import Report
from wakeline.tools.system.threads import in_thread


async def _run(_: Nothing, context: Context) -> Report:
    from wakeline.tools.sightline.survey import survey

    session, files = context.provenance(), context.read_only
    if session is None or not (cwd := session.cwd):
        raise ToolError("Sightline needs a calling session that has a working directory.")

    def look(cancelled: Event) -> Report:
        return survey(cwd, os.environ, session, files=files, is_cancelled=cancelled.is_set)

    return await in_thread(look)


SIGHTLINE = Tool(
    "sightline",
    "Show which instruction files you have loaded, beside those that Codex, Claude Code and "
    "opencode would load here.",
    Nothing,
    Report,
    _run,
    table.render,
    effect="read",
    group="read",
)

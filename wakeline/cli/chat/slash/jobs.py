"""`/jobs`, and `/jobs stop`"""

from functools import partial

from wakeline.cli import terminal
from wakeline.cli.chat.keyboard import Keyboard
from wakeline.cli.chat.session import ChatSession
from wakeline.events.errors import UsageError


async def jobs(chat: ChatSession, keyboard: Keyboard, text: str) -> None:
    if text not in ("", "stop"):
        raise UsageError(
            "use /jobs to list background work, or /jobs stop to pick something to stop"
        )
    handle = chat.begun()
    children = handle.working_children
    if not text:
        rows = [(job.id, job.detail or job.status, job.label) for job in handle.jobs.all()]
        rows += [(child.kind, "running", child.name or child.id) for child in children]
        for name, status, label in rows:
            terminal.out(terminal.fit(label), "bold")
            terminal.out(f"  {name}, {status}", "dim")
        if not rows:
            terminal.note("nothing has run in the background", "dim")
        return
    stops = [
        (job.label, partial(handle.jobs.dismiss, job.job_id, "the user stopped it"))
        for job in handle.session.state.jobs.open.values()
    ]
    stops += [(f"{one.kind} {one.name}", partial(handle.stop_child, one.id)) for one in children]
    if not stops:
        raise UsageError("nothing is running in the background")
    async with keyboard.dialog():
        chosen = await keyboard.choose("Stop which?", [label for label, _ in stops])
    if chosen is not None:
        await stops[chosen][1]()

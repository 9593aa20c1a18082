"""What `--fleet` does: submits a session or a batch, shows it as it runs, and reports on it."""

import sys
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from wakeline.batch.plan import Choices
from wakeline.batch.task import Task
from wakeline.cli import batches, foreground, terminal
from wakeline.cli.databases import root_flag
from wakeline.cli.event_printer import EventPrinter
from wakeline.cli.images import read_image
from wakeline.cli.live import LiveView
from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError
from wakeline.events.follower import Follower
from wakeline.events.messages import new_id
from wakeline.events.storage import remote_of
from wakeline.projections import catalog
from wakeline.projections.summary import Summary
from wakeline.replay.export.extras import from_extra
from wakeline.runtime.session.log import Watcher
from wakeline.runtime.setup.options import Options
from wakeline.tools.system.files import spelt

with from_extra("fleet", "a fleet"):
    from wakeline.cli import fleet_sessions
    from wakeline.events.postgres import Database
    from wakeline.fleet.client import FleetClient, check_not_loosening
    from wakeline.fleet.config import FleetConfig
    from wakeline.fleet.downloads import Downloads
    from wakeline.fleet.submissions import Prompt, Submission, Submissions

_PATIENCE = 2.0  # seconds that a submission waits for a database that does not answer


def _warn(text: str) -> None:
    terminal.note(text, "yellow")


@contextmanager
def connected(
    options: Options, root: Path | None = None, notify: Callable[[str], None] = _warn
) -> Iterator[FleetClient]:
    """`root` is the mirror of a database that is open already."""
    check_not_loosening(options)
    config = FleetConfig.load()
    with ExitStack() as stack:
        database = remote_of(root) if root else stack.enter_context(config.database(_PATIENCE))
        if not isinstance(database, Database):
            raise UsageError("with --fleet, --root can only be the URL of the fleet's database")
        database.files = database.files or Downloads(database)
        yield FleetClient(config, database, options, notify)


def batch(
    path: Path, choices: Choices, options: Options, progress: batches.Progress, as_json: bool
) -> int:
    with connected(options, notify=progress.notice) as client:
        return batches.run(path, choices, client, progress, as_json, _root_flag(client))


def start(
    text: str,
    options: Options,
    as_json: bool,
    events: bool,
    *,
    images: Sequence[Path] | None = None,
    workflow: str | None = None,
    output_schema: Any = None,
) -> int:
    with connected(options) as client:
        task = Task(
            session=f"session-{new_id()}",
            prompt=text,
            **client.locate(str(Path.cwd()), None)._asdict(),
            workflow=workflow,
            model=options.model,
            role=options.flags.role,
        )
        prompt = _prompt(text, images) if images else None
        submission = Submission(
            task, options.flags, prompt, output_schema, options.plan, options.no_wait
        )
        return _watch(client, task.session, client.submit(submission), as_json, events)


def resume(
    root: Path | None,
    reference: str,
    text: str | None,
    images: Sequence[Path] | None,
    options: Options,
    as_json: bool,
    events: bool,
) -> int:
    with connected(options, root) as client:
        session = fleet_sessions.session_of(client.store().root, reference)
        prompt = _prompt(text or "", images) if text or images else None
        return _watch(client, session, client.resume(session, prompt), as_json, events)


def cancel(root: Path, reference: str, as_json: bool) -> Path | None:
    """Withdraw a session from the queue. Returns its log, which must then be cancelled as usual."""
    database = remote_of(root)
    assert isinstance(database, Database)
    submissions, session = Submissions(database), fleet_sessions.session_of(root, reference)
    was_open = submissions.cancel(session)
    database.pull()  # A worker that creates the log after this sees the cancellation itself.
    if log := database.store.log_of(session):
        return log
    terminal.note(f"{session} is cancelled" if was_open else "there is nothing to cancel")
    if as_json:
        terminal.print_json(fleet_sessions.summary_of(root, session))
    return None


def _say_how_to_cancel(client: FleetClient, session: str) -> None:
    command = f"wakeline cancel {session}{_root_flag(client)}"
    terminal.note(f"the work continues in the fleet; stop it with: {command}", "yellow")


def _root_flag(client: FleetClient) -> str:
    return root_flag(client.database.store.root) or " --root URL"


def _prompt(text: str, images: Sequence[Path] | None) -> Prompt:
    return Prompt(text, [(spelt(path.name), read_image(path)) for path in images or ()])


def _watch(
    client: FleetClient, session: str, submission: Awaitable[Task], as_json: bool, events: bool
) -> int:
    is_submitted = False

    async def follow(replay: _Replay) -> Summary:
        nonlocal is_submitted
        task, is_submitted = await submission, True
        terminal.note(f"{session} is in the fleet's queue", "dim")
        await client.warn_if_no_worker()
        async for summary in client.follow([task]):
            if summary.path:
                replay.catch_up(Path(summary.path))
        return summary

    with ExitStack() as stack:
        printer = stack.enter_context(EventPrinter()) if events else None
        replay = _Replay(LiveView(sys.stderr if as_json or events else sys.stdout), printer)
        if log := client.database.store.log_of(session):
            replay.catch_up(log, is_shown=False)
        try:
            summary = foreground.interruptibly(follow(replay))
        except KeyboardInterrupt:
            if is_submitted or Submissions(client.database).entries([session]):
                _say_how_to_cancel(client, session)
            raise
        code = foreground.conclude(summary, as_json and not events)
        if printer:
            printer.finish(summary, as_json)
    return code


class _Replay:
    """Tells the watchers of a host command about the events that reach the mirror."""

    def __init__(self, view: LiveView, printer: EventPrinter | None) -> None:
        self._view, self._printer = view, printer
        self._followed: dict[str, tuple[Follower, Watcher]] = {}

    def catch_up(self, root: Path, is_shown: bool = True) -> None:
        for member in catalog.tree_of(root).summaries():
            if member.id not in self._followed:
                name = member.name or member.id
                view = self._view.for_child(name, member.id) if member.parent else self._view
                self._followed[member.id] = (Follower(Path(member.path)), view)
            follower, watcher = self._followed[member.id]
            new = [record for record in follower.poll() if isinstance(record, v.Event) and is_shown]
            for event in new:
                if isinstance(event.data, v.AssistantMessage) and (text := event.data.message.text):
                    watcher.on_delta("text", text)
                watcher.on_event(event)
            if self._printer and new:
                self._printer.on_commit(member.id, new)

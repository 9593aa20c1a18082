"""`wakeline fleet`"""

from typing import Annotated

from typer import Argument, Option, Typer

from wakeline.cli import options, resume_garbage_collection, terminal

fleet = Typer(help="Run tasks on many machines, using Temporal and PostgreSQL.")


@fleet.command()
def worker(
    jobs: Annotated[
        int,
        Option("--jobs", "-j", metavar="N", min=1, max=256, help="Run this many tasks at once."),
    ] = 4,
) -> int:
    """Run tasks from the fleet's queue on this machine.

    When a signal stops this worker, it hands its tasks over to other workers.
    """
    import logging

    from wakeline.replay.export.extras import from_extra

    with from_extra("fleet", "a worker"):
        from wakeline.fleet.config import FleetConfig
        from wakeline.fleet.worker import serve

    resume_garbage_collection()
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("wakeline").setLevel(logging.INFO)
    return serve(FleetConfig.load(), jobs)


@fleet.command()
def trust(
    url: Annotated[
        str, Argument(metavar="URL", help="The repository's URL, written as it is in the tasks.")
    ],
    ref: Annotated[
        str | None,
        Option(
            "--ref", metavar="REF", help="Trust the settings at this branch, tag or full commit id."
        ),
    ] = None,
    revoke: Annotated[
        bool, Option("--revoke", help="Stop trusting all versions of the repository's settings.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show what would be trusted, without trusting it.")
    ] = False,
    json: options.Json = False,
) -> int:
    """Allow this worker to use a repository's settings.

    This trusts the repository's config, MCP servers and hooks. They can run commands, so read them
    first.
    """
    from wakeline.cli.views.trust import report
    from wakeline.events.errors import UsageError
    from wakeline.events.store import home
    from wakeline.fleet import projects, trust

    if revoke:
        if ref or dry_run:
            raise UsageError(
                "--revoke applies to every trusted version, so it takes no --ref or --dry-run"
            )
        was_trusted = trust.revoke(home(), url := projects.url_of(url))
        if json:
            terminal.print_json({"url": url, "revoked": was_trusted})
        else:
            terminal.out(f"{url} is no longer trusted" if was_trusted else f"{url} was not trusted")
        return 0
    url, commit, _ = projects.resolve(url, ref)
    with trust.checked_out(home(), url, commit) as checkout:
        report(*trust.accept(home(), url, checkout, dry_run), dry_run, json, checkout)
    return 0


@fleet.command()
def fetch(
    session: options.SessionRef = "last", root: options.Root = None, json: options.Json = False
) -> int:
    """Fetch a fleet session's commits into a local branch."""
    from wakeline.cli import lookup
    from wakeline.events.errors import UsageError
    from wakeline.events.storage import remote_of

    if not (root and remote_of(root)):
        raise UsageError("give --root the postgresql:// URL of the fleet's database")
    from wakeline.events.postgres import database_of
    from wakeline.fleet.transfer import fetch_branch

    database = database_of(root)
    assert database is not None
    branch, commit = fetch_branch(database, lookup.for_writing(root, session))
    if json:
        terminal.print_json({"branch": branch, "commit": commit})
    else:
        terminal.out(f"{branch} is at {commit[:12]}")
    return 0


@fleet.command()
def status(json: options.Json = False) -> int:
    """List the fleet's workers and queued tasks."""
    import asyncio
    from datetime import UTC, datetime

    from wakeline.replay.export.extras import from_extra

    with from_extra("fleet", "a fleet"):
        from wakeline.fleet.config import FleetConfig

    with asyncio.Runner() as runner:
        found = runner.run(runner.run(FleetConfig.load().temporal()).status())
    if json:
        terminal.print_json(found)
        return 0
    oldest = f", the oldest for {found.oldest_queued_sec:.0f} s" if found.queued else ""
    terminal.out(f"queue {found.queue} at {found.address}", "bold")
    terminal.out(f"{found.open:,} open, {found.queued:,} of them queued{oldest}")
    rows = [("WORKER", "LAST ASKED FOR WORK")]
    for one in found.workers:
        seconds = max((datetime.now(UTC) - one.last_seen).total_seconds(), 0)
        doubt = ", so it is probably gone" if one.silent else ""
        rows.append((terminal.one_line(one.name, 80), f"{seconds:.0f} s ago{doubt}"))
    for line in terminal.columns(rows, "<<") if found.workers else ["no workers"]:
        terminal.out(line.rstrip())
    return 0

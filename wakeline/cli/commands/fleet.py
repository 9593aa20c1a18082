"""`wakeline fleet`"""

from typing import Annotated

from typer import Option, Typer

from wakeline.cli import options, terminal

fleet = Typer(help="Run tasks for others, with Temporal and PostgreSQL.")


@fleet.command()
def worker(
    jobs: Annotated[
        int, Option("--jobs", "-j", metavar="N", min=1, max=256, help="How many tasks run at once.")
    ] = 4,
) -> int:
    """Take tasks from the fleet's queue, until a signal hands them over to other workers."""
    import logging

    from wakeline.replay.export.extras import from_extra

    with from_extra("fleet", "a worker"):
        from wakeline.fleet.access import Access
        from wakeline.fleet.worker import serve

    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("wakeline").setLevel(logging.INFO)
    return serve(Access.load(), jobs)


@fleet.command()
def status(json: options.Json = False) -> int:
    """List the workers and the queue, as Temporal sees them."""
    import asyncio
    from datetime import UTC, datetime

    from wakeline.replay.export.extras import from_extra

    with from_extra("fleet", "a fleet"):
        from wakeline.fleet.access import Access

    with asyncio.Runner() as runner:
        found = runner.run(runner.run(Access.load().temporal()).status())
    if json:
        terminal.print_json(found)
        return 0
    oldest = f", the oldest for {found.oldest_queued_sec:.0f} s" if found.queued else ""
    terminal.out(f"queue {found.queue} at {found.address}", "bold")
    terminal.out(f"{found.open:,} open, {found.queued:,} of them queued{oldest}")
    rows = [("WORKER", "LAST ASKED FOR WORK")]
    for one in found.workers:
        seconds = max((datetime.now(UTC) - one.last_seen).total_seconds(), 0)
        rows.append((terminal.one_line(one.name, 80), f"{seconds:.0f} s ago"))
    for line in terminal.columns(rows, "<>") if found.workers else ["no workers"]:
        terminal.out(line)
    return 0

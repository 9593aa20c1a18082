"""Reads many logs on several cores.

Workers are forks of this process, so they need no imports and no arguments are copied. They only
read: what they yield is sent here. If one fails or is killed, this process does its jobs again.
"""

import os
import signal
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NoReturn, TypeVar

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

Job = TypeVar("Job")
Part = TypeVar("Part")

BYTES_PER_WORKER = 4_000_000  # Less than this is read faster than a worker repays its start.
_MAX_WORKERS = 8  # More would only wait for the one process that stores their results.
_TICKETS = 256  # Each is one byte.


def cores() -> int:
    usable = getattr(os, "sched_getaffinity", None)
    return len(usable(0)) if usable else os.cpu_count() or 1


def spread(
    work: Callable[[Job], Iterator[Part]], jobs: Sequence[Job], sizes: Sequence[int]
) -> Generator[tuple[Job, Part], None, None]:
    """Yield the parts that `work` yields for each job. `sizes` are the bytes that each job reads.

    The parts of one job keep their order, but those of a job that is done again come twice.
    Close the iterator to stop the workers.
    """
    left = dict.fromkeys(range(len(jobs)))
    count = min(cores(), _MAX_WORKERS, len(jobs), sum(sizes) // BYTES_PER_WORKER)
    # A fork would inherit the locks that other threads hold, and nothing would release them.
    if count > 1 and threading.active_count() == 1:
        largest_first = sorted(left, key=sizes.__getitem__, reverse=True)
        yield from _in_workers(work, jobs, largest_first, count, left)
    for number in left:
        for part in work(jobs[number]):
            yield jobs[number], part


def _in_workers(
    work: Callable[[Job], Iterator[Part]],
    jobs: Sequence[Job],
    order: list[int],
    count: int,
    left: dict[int, None],
) -> Iterator[tuple[Job, Part]]:
    from multiprocessing.connection import Pipe, wait

    # An idle worker takes the next ticket from this pipe. Each stands for a share of the jobs.
    tickets, filling = os.pipe()
    os.write(filling, bytes(range(_TICKETS)))
    os.close(filling)
    lifeline, held = os.pipe()  # It reaches its end when this process does.

    def serve(results: "Connection") -> None:
        while ticket := os.read(tickets, 1):
            for number in order[ticket[0] :: _TICKETS]:
                for part in work(jobs[number]):
                    results.send((number, part))
                results.send((number,))

    workers: list[int] = []
    pipes: list[Connection] = []
    try:
        with suppress(OSError):  # At a limit on processes or files, fewer workers start.
            for _ in range(count):
                ours, theirs = Pipe()
                pipes.append(ours)
                with theirs:
                    if not (pid := os.fork()):
                        _be_worker(serve, theirs, lifeline, held)
                    workers.append(pid)
        while pipes:
            ready = wait(pipes)
            for pipe in [pipe for pipe in pipes if pipe in ready]:
                try:
                    number, *parts = pipe.recv()
                except (EOFError, OSError):
                    pipes.remove(pipe)
                    pipe.close()
                    continue
                if parts:
                    yield jobs[number], parts[0]
                else:
                    del left[number]
    finally:
        for fd in (held, lifeline, tickets):
            os.close(fd)
        for pipe in pipes:
            pipe.close()
        for pid in workers:
            with suppress(ChildProcessError, ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


def _be_worker(
    serve: Callable[["Connection"], None], results: "Connection", lifeline: int, held: int
) -> NoReturn:
    """Never return to the parent's code, whose open database and buffers this process shares."""

    def end_with_parent() -> None:
        os.read(lifeline, 1)
        os._exit(1)

    try:
        os.close(held)
        signal.set_wakeup_fd(-1)  # It would pass this process's signals to the parent's loop.
        threading.Thread(target=end_with_parent, daemon=True).start()
        serve(results)
    finally:
        os._exit(0)

"""A fleet on one machine: how it scales, how soon it fails over, and what a step costs."""

import json
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from statistics import median

from benchmarks.figures import Amount, Figure
from benchmarks.model import Call, InstantModel, Messages
from support.fleet import Fleet, Temporal, Worker
from support.harness import Harness, call, until
from support.postgres import Postgres

TASKS = int(os.environ.get("WAKELINE_BENCH_TASKS", "200"))
SLOTS = 8  # on each worker
THINKING = 2.0  # seconds before each reply
STEPS = 100
ROUNDS = 3
HEARTBEAT = 15  # seconds, which is the default

_TASK = [
    {"calls": [call("write", file_path="new.txt", content="new\n")], "delay": THINKING},
    {"calls": [call("bash", command="echo more >> new.txt")], "delay": THINKING},
    {"text": "Done.", "delay": THINKING},
]


class _Servers:
    def __init__(self, scratch: Path, temporal: Temporal, postgres: Postgres) -> None:
        self.temporal, self.postgres = temporal, postgres
        self._folders = (scratch / str(number) for number in count())

    @contextmanager
    def fleet(self) -> Iterator[Fleet]:
        with (
            Harness(next(self._folders)) as client,
            Fleet(client, self.temporal, self.postgres.new_database(), HEARTBEAT) as fleet,
        ):
            yield fleet


def measure(scratch: Path) -> Iterator[Figure | Amount]:
    with Temporal() as temporal, Postgres() as postgres:
        servers = _Servers(scratch, temporal, postgres)
        yield from _steps(servers)
        yield from _failovers(servers)
        for workers in (4, 2, 1):
            yield from _batch(servers, workers)


def _steps(servers: _Servers) -> Iterator[Figure]:
    kinds: dict[str, list[Call]] = {
        "`read`": [("read", {"file_path": "README.md"})] * STEPS,
        "`write`": [
            ("write", {"file_path": f"{n}.txt", "content": f"{n}\n"}) for n in range(STEPS)
        ],
        "writing `bash`": [("bash", {"command": f"echo {n} >> out.txt"}) for n in range(STEPS)],
    }
    for name, calls in kinds.items():
        remote, local = list[float](), list[float]()
        for _ in range(ROUNDS):
            remote += _overheads(servers, calls, "--fleet")
            local += _overheads(servers, calls, "--worktree")
        yield Figure(
            f"Overhead of a {name} step on a worker",
            "ms",
            median(remote),
            "local",
            median(local),
            3,
        )


def _overheads(servers: _Servers, calls: list[Call], where: str) -> list[float]:
    with servers.fleet() as fleet, InstantModel(calls, Messages()) as model:
        key = {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "dummy"}
        fleet.client.env |= key
        if where == "--fleet":
            worker = fleet.worker()
            worker.harness.env |= key
            worker.start()
        limit = ("--max-steps", STEPS + 1)
        words = ("run", "Go.", "-m", "anthropic/mock", *limit, where, "--json")
        summary = fleet.client.cli(*words, launch=True).json
        if (summary["tool_calls"], summary["tool_errors"]) != (STEPS, 0):
            sys.exit(f"the session did not do the work: {summary}")
        return model.overheads


def _failovers(servers: _Servers) -> Iterator[Figure]:
    for name, number in (("killed", signal.SIGKILL), ("stopped", signal.SIGTERM)):
        seconds = median(_failover(servers, number) for _ in range(ROUNDS))
        label = f"From a worker {name} in a command to the session's next reply"
        yield Figure(label, "s", seconds, "the heartbeat's time-out", HEARTBEAT, None)


def _failover(servers: _Servers, number: int) -> float:
    with servers.fleet() as fleet:
        fleet.mock([call("bash", command="touch started; sleep 600"), "Done."])
        first = fleet.worker().start()
        client = fleet.client.spawn("run", "Go.", "--fleet", launch=True)
        until(lambda: any(first.harness.home.rglob("started")))
        fleet.worker().start()
        began = time.time()
        first.process.send_signal(number)
        if client.wait(4 * HEARTBEAT):
            sys.exit(f"the session did not move: {client.stderr.read().decode()}")
        [log] = fleet.logs()
        log.assert_clean_audit()
        return log.events("assistant/message")[-1]["time"] / 1000 - began


def _batch(servers: _Servers, size: int) -> Iterator[Figure | Amount]:
    with servers.fleet() as fleet:
        fleet.mock(_TASK).keep = False
        workers = [fleet.worker().start(SLOTS) for _ in range(size)]
        rows = (json.dumps({"prompt": f"Task {number}."}) for number in range(TASKS))
        (file := fleet.client.root / "tasks.jsonl").write_text("\n".join(rows))
        before, began = _counters(servers, fleet, workers), time.monotonic()
        client = fleet.client.spawn("batch", file, "--fleet", "--json", launch=True)
        out, err = client.communicate()
        seconds = time.monotonic() - began
        if client.returncode or any(s["files_changed"] != ["new.txt"] for s in json.loads(out)):
            sys.exit(f"the batch did not complete: {err.decode()[-2000:]}")
        ideal = -(-TASKS // (size * SLOTS)) * len(_TASK) * THINKING
        name = f"{TASKS} tasks on {size} {'workers' if size > 1 else 'worker'}"
        yield Figure(name, "s", seconds, "the model's time alone", ideal, None)
        if size == 1:
            for key, value in _counters(servers, fleet, workers).items():
                yield Amount(f"For each task, {key[0]}", key[1], (value - before[key]) / TASKS)
            [(connections,)] = fleet.database.query(
                "SELECT numbackends FROM pg_stat_database WHERE datname = current_database()"
            )
            yield Amount(f"That worker with {SLOTS} slots", "connections", connections - 1)
        for log in fleet.logs():
            log.assert_clean_audit()


def _counters(
    servers: _Servers, fleet: Fleet, workers: list[Worker]
) -> dict[tuple[str, str], float]:
    [(commits, size)] = fleet.database.query(
        "SELECT xact_commit, pg_database_size(datname) FROM pg_stat_database"
        " WHERE datname = current_database()"
    )
    [(frames,)] = fleet.database.query("SELECT count(*) FROM wakeline.frames")
    return {
        ("the worker's CPU time", "ms"): sum(_cpu_ms(one.process.pid) for one in workers),
        ("PostgreSQL's CPU time", "ms"): _cpu_ms(servers.postgres.pid),
        ("Temporal's CPU time", "ms"): _cpu_ms(servers.temporal.pid),
        ("all statements", "statements"): commits,
        ("appends to its log", "statements"): frames,
        ("growth of the database", "kB"): size / 1000,
    }


def _cpu_ms(pid: int) -> float:
    """Return the CPU time of a process with all its descendants, living or ended."""
    process = Path(f"/proc/{pid}")
    try:
        ticks = (process / "stat").read_text().rpartition(")")[2].split()[11:15]
        children = " ".join(path.read_text() for path in process.glob("task/*/children"))
    except OSError:  # It has just ended.
        return 0
    own = 1000 * sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    return own + sum(_cpu_ms(int(child)) for child in children.split())

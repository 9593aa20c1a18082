"""Each scenario, stopped in every way: at each sync, within each frame, and by real kills."""

import multiprocessing
import random
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.crashes import trials
from benchmarks.crashes.scenarios import SCENARIOS, Scenario
from benchmarks.figures import Tally

KILLS = 20  # of each scenario


def measure(scratch: Path) -> Iterator[Tally]:
    # Each worker needs a fork server of its own, so it must not inherit this process's.
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        for kind in SCENARIOS:
            yield from _rows(pool, kind, scratch)


def _rows(pool: Executor, kind: type[Scenario], scratch: Path) -> Iterator[Tally]:
    points, seconds = pool.submit(trials.survey, kind, scratch).result()
    stops = list(pool.map(partial(trials.stop_at, kind, scratch), points))
    yield _tally(f"{kind.title}: stopped at a sync", [s.whole for s in stops if s.reached])
    name = f"{kind.title}: the last write cut at each of {sum(s.cuts for s in stops):,} bytes"
    yield _tally(name, [fault for stop in stops for fault in stop.cut_short])
    seeded = random.Random(kind.title)
    moments = [seeded.uniform(0, seconds) for _ in range(KILLS)]
    faults = list(pool.map(partial(trials.kill, kind, scratch), moments))
    yield _tally(f"{kind.title}: SIGKILL at a random moment", faults)


def _tally(name: str, faults: list[str | None]) -> Tally:
    return Tally(name, len(faults), [fault for fault in faults if fault])

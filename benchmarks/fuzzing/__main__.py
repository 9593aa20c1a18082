"""`python -m benchmarks.fuzzing TARGET FIRST STOP` runs those seeds, and prints a line for each.

A target is a module whose `case` raises at a fault. It returns False if the parser refused its
input in the proper way.
"""

import faulthandler
import os
import resource
import signal
import sys
import tempfile
import traceback
from importlib import import_module
from pathlib import Path
from random import Random

MEMORY = 1 << 30  # bytes of address space
CPU_SECONDS = 10
WALL_SECONDS = 60


def main(target: str, first: str, stop: str) -> None:
    case = import_module(f"benchmarks.fuzzing.{target}").case
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    # These timers kill the process even inside a C library.
    for timer in (signal.SIGPROF, signal.SIGALRM):
        faulthandler.register(timer, chain=True)
    for seed in range(int(first), int(stop)):
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        signal.alarm(WALL_SECONDS)
        with tempfile.TemporaryDirectory() as folder:
            os.environ.update(HOME=folder, WAKELINE_HOME=f"{folder}/.wakeline")
            try:
                outcome = "refused" if case(Random(seed), Path(folder)) is False else "ok"
            except (KeyboardInterrupt, SystemExit):
                raise
            except BaseException as error:  # A panic in a Rust library is no `Exception`.
                frames = traceback.extract_tb(error.__traceback__)
                at = [frame for frame in frames if "site-packages" not in frame.filename][-1]
                outcome = f"{Path(at.filename).name}:{at.lineno}: {ascii(error)[:300]}"
        print(f"{target} {seed}: {outcome}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Workers give what one process gives, and neither their death nor their parent's does harm."""

import os
import select
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from benchmarks.claude_history import write_history
from wakeline.projections import parallel

pytestmark = pytest.mark.slow

# Tests may run beside threads, which rule workers out, so these run in a process of their own.
PRELUDE = """
import os, signal, sys, time
from wakeline.projections import parallel
parallel.cores, parallel.BYTES_PER_WORKER, parent = lambda: 3, 100, os.getpid()
"""
COMMAND = "\nfrom wakeline.cli import main; main()"


def output_of(code, *arguments, **options):
    command = [sys.executable, "-c", PRELUDE + code, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, **options)


def test_little_work_starts_no_worker_and_nor_does_a_process_with_threads():
    def processes(size):
        return {pid for _, pid in parallel.spread(lambda _: [os.getpid()], "ab", [size] * 2)}

    assert processes(parallel.BYTES_PER_WORKER // 2) == {os.getpid()}
    found = []
    (thread := threading.Thread(target=lambda: found.append(processes(10**9)))).start()
    thread.join()
    assert found == [{os.getpid()}]


def test_every_job_is_done_once_and_a_dead_workers_job_again():
    ran = output_of("""
def work(job):
    if job == 300 and os.getpid() != parent:
        os.kill(os.getpid(), signal.SIGKILL)
    yield os.getpid() == parent
done = list(parallel.spread(work, range(500), [1] * 500))
assert sorted(job for job, _ in done) == list(range(500))
print([job for job, in_parent in done if in_parent])
""")
    assert ran.stdout == "[300]\n", ran.stderr


def test_busy_workers_end_with_a_killed_parent():
    code = """
def work(job):
    os.write(1, b".")
    yield time.sleep(20)
list(parallel.spread(work, "abc", [100] * 3))
"""
    command = [sys.executable, "-c", PRELUDE + code]
    with subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0) as process:
        assert [process.stdout.read(1) for _ in "abc"] == [b"."] * 3
        process.kill()
        assert select.select([process.stdout], [], [], 5)[0] and not process.stdout.read(1)


@pytest.mark.parametrize("command", [("search", "self."), ("usage", "--by=session"), ("ls",)])
def test_a_parallel_build_gives_the_same_even_after_a_kill(harness, command):
    write_history(harness.home.parent, 1.5)
    harness.configure(prices={"anthropic/*": {"input": 1, "output": 2}})
    arguments = [*command, "--all", "--json"]
    expected = harness.cli(*arguments).stdout
    shutil.rmtree(harness.home / "cache")
    if command[0] != "ls":
        die_at_the_third_log = """
from wakeline.projections.index import base
base._COMMIT_SECONDS, end, ended = -1, base.Index._end, []
def dying(*arguments):
    ended.append(end(*arguments))
    if len(ended) == 3:
        os.kill(parent, signal.SIGKILL)
base.Index._end = dying
"""
        killed = output_of(die_at_the_third_log + COMMAND, *arguments, env=harness.env)
        assert killed.returncode == -signal.SIGKILL, killed.stderr
        kept = 0
        for path in harness.home.glob("cache/*/*.sqlite"):
            with closing(sqlite3.connect(path)) as database:
                kept += database.execute("SELECT count(about) FROM logs").fetchone()[0]
        assert kept == 2
    both = [[sys.executable, "-c", PRELUDE + COMMAND, *arguments]] * 2
    started = [subprocess.Popen(c, env=harness.env, stdout=subprocess.PIPE) for c in both]
    assert [process.communicate()[0].decode() for process in started] == [expected] * 2

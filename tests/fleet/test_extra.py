"""The fleet's libraries are optional, and no other command loads them."""

import json
import shlex
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

# A new interpreter runs the commands, and prints their exit codes and the packages that it loaded.
_PROGRAM = """
import json, sys
from wakeline.cli.app import dispatch

commands, absent = json.loads(sys.argv[1])
sys.modules |= dict.fromkeys(absent)
codes = [dispatch(words) for words in commands]
print(json.dumps([codes, sorted({name.partition(".")[0] for name in sys.modules})]))
"""


def run(harness, commands, absent=()):
    given = json.dumps([list(map(shlex.split, commands)), absent])
    ran = subprocess.run(
        [sys.executable, "-P", "-c", _PROGRAM, given],
        cwd=harness.workspace,
        env=harness.env,
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
    )
    assert ran.returncode == 0, ran.stderr
    return *json.loads(ran.stdout.splitlines()[-1]), ran.stderr


def test_no_ordinary_command_imports_them(harness):
    model = harness.script(["Done."])
    harness.write("tasks.csv", "prompt\nGo.\n")
    harness.git("init", "-q")
    harness.git("commit", "-qm", "Start", "--allow-empty")
    commands = ["--help", "fleet --help", "config", f"batch tasks.csv -m {model}"]
    commands += [f"run Go. -m {model}", "resume last", "ls", "show last", "inbox", "cancel last"]
    codes, loaded, errors = run(harness, commands)
    assert set(codes) == {0}, errors
    assert "wakeline" in loaded and not {"temporalio", "psycopg"} & set(loaded)


def test_each_way_into_the_fleet_says_how_to_install_them(harness):
    harness.write("tasks.csv", "prompt\nGo.\n")
    commands = ["fleet worker", "fleet status", "run Go. --fleet", "start feature Go. --fleet"]
    commands += ["resume last --fleet", "batch tasks.csv --fleet"]
    commands += [f"{name} --root postgresql://127.0.0.1/a" for name in ("ls", "fleet fetch")]
    codes, _, errors = run(harness, commands, ["temporalio", "psycopg"])
    assert set(codes) == {2}, errors
    hints = ["pip install '.[fleet]'" in line for line in errors.splitlines()]
    assert hints == [True] * len(commands), errors

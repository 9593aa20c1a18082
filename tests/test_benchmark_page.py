"""Each table of docs/internals/benchmarks.md holds the rows of its own suites."""

import subprocess
import sys
from collections import Counter

import pytest

from benchmarks.page import PAGE, SECTIONS, table_of, with_table


def rows(page, section):
    place = table_of(page, section)
    return page[place.start : place.stop].split("\n")


def test_no_measure_is_in_two_tables():
    page = PAGE.read_text("utf-8")
    tables = ({row.split("|")[1] for row in rows(page, section)} for section in SECTIONS)
    counts = Counter(measure for table in tables for measure in table)
    assert [measure for measure, count in counts.items() if count > 1] == []


def test_recording_replaces_one_whole_table_and_nothing_else():
    page = PAGE.read_text("utf-8")
    for section in SECTIONS:
        recorded = with_table(page, section, ["| new |"])
        assert rows(recorded, section) == ["| new |"]
        assert with_table(recorded, section, rows(page, section)) == page


@pytest.mark.slow
def test_the_command_can_import_every_suite():
    """The suites take an hour, so each is imported as the command does it, and measures nothing."""
    program = """
import importlib, sys, types
from benchmarks import __main__ as command
nothing = types.SimpleNamespace(measure=lambda scratch: [])
command.import_module = lambda name: importlib.import_module(name).measure and nothing
sys.exit(command.main())
"""
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, cwd=PAGE.parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("\n## ") == len(SECTIONS)

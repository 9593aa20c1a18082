"""Each table of docs/internals/benchmarks.md holds the rows of its own suites."""

from collections import Counter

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

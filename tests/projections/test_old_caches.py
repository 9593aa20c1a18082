"""A cache that other code built is never used."""

import os
import shutil
import time

import pytest

from support.field import install
from support.releases import old_release
from wakeline.projections.cache import code_stamp


@pytest.fixture
def old(harness):
    """Run a command of release 0.1.0 on all histories."""

    def run(command):
        with old_release(harness):
            return harness.cli(command, "--all", "--json").json

    return run


@pytest.mark.slow
@pytest.mark.parametrize("case", ["codex-inherited-usage", "loose-counts", "claude-split-reply"])
def test_a_history_that_0_1_0_imported_is_counted_and_copied_again(harness, old, case):
    expected, _ = install(harness, case)

    def usage(*flags):
        total = harness.cli("usage", *flags, "--json").json["total"]
        return total["requests"], total["usage"]

    right = expected["total"]["requests"], expected["total"]["usage"]
    old("import")
    assert usage() != usage("--all") == right
    harness.cli("import", "--all")
    assert usage() == usage("--all") == right
    assert {copy["outcome"] for copy in harness.cli("import", "--all", "--json").json} == {
        "unchanged"
    }


@pytest.mark.slow
def test_a_wrong_total_that_0_1_0_kept_is_counted_again(harness, old):
    expected, _ = install(harness, "claude-progress-usage")
    (harness.home / "config.yaml").write_text("prices: {anthropic/*: {input: 1, output: 1}}")
    time.sleep(0.03)  # so that the files are remembered
    wrong, listed = old("usage")["total"]["usage"], old("ls")
    assert wrong != expected["total"]["usage"]
    assert {"usage", "summaries"} <= set(os.listdir(harness.home / "cache"))
    assert (
        harness.cli("usage", "--all", "--json").json["total"]["usage"] == expected["total"]["usage"]
    )
    after = harness.cli("ls", "--all", "--json").json
    shutil.rmtree(harness.home / "cache")
    assert after == harness.cli("ls", "--all", "--json").json
    assert [one["usage"] for one in after] != [one["usage"] for one in listed]


def test_the_stamp_tells_versions_apart_whose_files_have_one_time_and_size(tmp_path):
    def stamp(folder, text):
        (source := tmp_path / folder / "formats" / "rules.py").parent.mkdir(parents=True)
        source.write_text(text)
        os.utime(source, (0, 0))
        return code_stamp(str(tmp_path / folder))

    assert stamp("old", "RATE = 1") == stamp("again", "RATE = 1") != stamp("new", "RATE = 2")

import os
import re
from pathlib import Path

import pytest

from support.harness import call


def ask(harness, *calls):
    return [result.text for result in harness.play([*calls, "Done."]).results]


@pytest.fixture(params=["repository", "plain folder"])
def project(request, harness):
    if request.param == "repository":
        harness.git("init")
    harness.write(".gitignore", "build/\n*.log\n!keep.log\n")
    harness.write("src/.gitignore", "gen.py\n")
    for name in ("a.py", "src/b.py", "src/c.ts", "src/gen.py", "build/d.py", "x.log", "keep.log"):
        harness.write(name, "first\nneedle\n")
    return harness


def test_glob_respects_gitignore(project):
    assert ask(
        project,
        call("glob", pattern="*.py"),
        call("glob", pattern="src/**/*.{py,ts}"),
        call("glob", pattern="**/*.log"),
        call("glob", pattern="*.py", path="build"),
        call("glob", pattern="*.rs"),
    ) == ["a.py\nsrc/b.py", "src/b.py\nsrc/c.ts", "keep.log", "build/d.py", "No matches."]


def test_grep_respects_gitignore_and_passes_over_binaries(project):
    project.write("blob", b"\0needle")
    assert ask(
        project,
        call("grep", pattern="^ne+dle$"),
        call("grep", pattern="NEEDLE", ignore_case=True, include="*.ts"),
        call("grep", pattern="first", path="x.log"),
        call("grep", pattern=r"first\s+needle"),
    ) == [
        "a.py:2:needle\nkeep.log:2:needle\nsrc/b.py:2:needle\nsrc/c.ts:2:needle",
        "src/c.ts:2:needle",
        "x.log:1:first",
        "No matches.",
    ]


def test_a_repository_within_is_searched(harness):
    harness.git("init")
    harness.git("init", "inner")
    harness.write("inner/a.py")
    assert ask(harness, call("glob", pattern="*.py")) == ["inner/a.py"]


def test_grep_counts_lines_across_blocks_and_clips_many_matches(harness):
    harness.write("big.txt", "hay\n" * 600_000 + "needle\n")
    one, many = ask(harness, call("grep", pattern="needle"), call("grep", pattern="hay"))
    assert one == "big.txt:600001:needle"
    assert many.endswith("narrow the search.]")
    whole = Path(re.search(r"is in (\S+)", many)[1])
    assert len(whole.read_text().splitlines()) == 10_000


def test_bad_searches_are_errors_not_empty_results(harness):
    harness.write("a.txt", "a" * 60 + "!")
    invalid, slow, missing = ask(
        harness,
        call("grep", pattern="("),
        call("grep", pattern="(a|aa|a?a)+$"),
        call("glob", pattern="*", path="nowhere"),
    )
    assert "not a valid regular expression" in invalid
    assert "takes too long" in slow
    assert "No such file" in missing


def test_a_name_that_is_not_utf8_is_listed_in_a_form_that_read_takes(harness):
    harness.write(os.fsdecode(b"caf\xe9"), "found")
    listed, read = ask(harness, call("glob", pattern="*"), call("read", file_path="caf\\xe9"))
    assert (listed, read) == ("caf\\xe9", "1\tfound")


def test_a_folder_that_holds_only_ignored_files_looks_empty(harness):
    harness.git("init")
    harness.write(".gitignore", "*.log\n")
    harness.write("logs/a.log", "needle")
    assert ask(harness, call("grep", pattern="needle", path="logs")) == ["No matches."]

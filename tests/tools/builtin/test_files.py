"""`read`, `write`, `edit` and `todo_write`, through the real loop."""

import os
import stat

import pytest

from support.harness import call
from wakeline.tools.system.diffs import unified_diff


def results(harness, *calls):
    by_id = {result.id: result for result in harness.play([list(calls), "Done."]).results}
    return [by_id[f"call_1_{place}"] for place in range(1, len(calls) + 1)]


def test_read_numbers_lines_and_pages(harness):
    harness.write("a.txt", "one\r\ntwo\u2028still two\nthree")
    whole, page = results(
        harness,
        call("read", file_path="a.txt", offset=None),
        call("read", file_path="a.txt", offset="2", limit=1),
    )
    assert whole.text == "1\tone\n2\ttwo\u2028still two\n3\tthree"
    assert page.value == {
        "path": "a.txt",
        "offset": 2,
        "lines": ["two\u2028still two"],
        "more": True,
    }
    assert page.text.endswith("read from offset 3.]")


def test_read_bounds_long_lines_and_long_files(harness):
    harness.write("wide.txt", "x" + "\U0001f600" * 500_000 + "\nnext\n")
    harness.write("long.txt", ("y" * 999 + "\n") * 1000)
    wide, long = results(harness, *(call("read", file_path=n) for n in ("wide.txt", "long.txt")))
    assert len(wide.text) < 2000
    assert wide.text.endswith("more bytes in this line]\n2\tnext")
    assert "\ufffd" not in wide.text
    assert len(long.text) < 61_000
    assert long.value["more"]


def test_read_names_what_it_cannot_read(harness):
    harness.write("blob", b"\0\1")
    os.mkfifo(harness.workspace / "pipe")
    causes = {"missing": "No such file", ".": "Is a directory", "blob": "binary", "pipe": "regular"}
    found = results(harness, *(call("read", file_path=name) for name in causes))
    for result, cause in zip(found, causes.values(), strict=True):
        assert result.is_error
        assert cause in result.text


def test_write_makes_folders_and_keeps_mode_line_ends_and_links(harness):
    script = harness.write("run.sh", "\ufeffold\r\n")
    script.chmod(0o751)
    (harness.workspace / "link").symlink_to("run.sh")
    inode = script.stat().st_ino
    results(
        harness,
        call("write", file_path="link", content="a\nb\n"),
        call("write", file_path="new/deep.txt", content="x\n"),
    )
    assert script.read_bytes() == "\ufeffa\r\nb\r\n".encode()
    assert stat.S_IMODE(script.stat().st_mode) == 0o751
    assert script.stat().st_ino != inode  # swapped in whole, never written in place
    assert (harness.workspace / "new/deep.txt").read_bytes() == b"x\n"
    assert sorted(os.listdir(harness.workspace)) == ["link", "new", "run.sh"]


def test_edit_changes_nothing_but_the_match(harness):
    path = harness.write("a.txt", b"caf\xe9\r\none\r\ntwo\r\nodd\nend")
    (edited,) = results(
        harness, call("edit", file_path="a.txt", old_string="one\ntwo", new_string="1\n\\1")
    )
    assert path.read_bytes() == b"caf\xe9\r\n1\r\n\\1\r\nodd\nend"
    assert "-one\n-two\n+1\n+\\1" in edited.value["diff"]


def test_edit_refuses_a_missing_or_ambiguous_match(harness):
    path = harness.write("a.txt", "x x")
    missing, twice, everywhere = results(
        harness,
        call("edit", file_path="a.txt", old_string="z", new_string="y"),
        call("edit", file_path="a.txt", old_string="x", new_string="z"),
        call("edit", file_path="a.txt", old_string="x", new_string="y", replace_all=True),
    )
    assert "is not in" in missing.text
    assert "more than once" in twice.text
    assert (everywhere.value["replacements"], path.read_text()) == (2, "y y")


@pytest.mark.parametrize("size", [20, 50_000])
def test_a_diff_has_the_line_numbers_of_the_whole_file(size):
    lines = [str(number) for number in range(1, size + 1)]
    before = "\n".join(lines) + "\n"
    diff = unified_diff(before, before.replace("\n10\n", "\nten\n"))
    assert diff == "@@ -7,7 +7,7 @@\n 7\n 8\n 9\n-10\n+ten\n 11\n 12\n 13"


def test_todo_write_logs_the_list_as_dsh_does(harness):
    todos = [{"content": "Fix it", "status": "in_progress"}]
    log = harness.play([call("todo_write", todos=todos), "Done."])
    assert log.data("todo/write") == [{"todos": todos}]
    assert "$ref" not in str(log.data("request/header"))

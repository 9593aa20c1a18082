"""A failed `edit` shows the lines that the model needs for its next try."""

import pytest

from support.harness import call
from wakeline.events.secrets.stream import NOTE
from wakeline.tools.builtin import edit_hints

SOURCE = """\
def total(items):
    result = 0
    for item in items:
        result += item.price
    return result


def count(items):
    result = 0
    return len(items)
"""
KEY = "Vq3xT8mZ2kLp9RwB"


def edit(old, name="a.py"):
    return call("edit", file_path=name, old_string=old, new_string="new")


def hints(harness, content, *olds):
    path = harness.write("a.py", content)
    before = path.read_bytes()
    results = harness.play([[edit(old) for old in olds], "Done."]).results
    assert all(result.is_error for result in results) and path.read_bytes() == before
    return [result.text.partition("\n")[2] for result in results]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_the_matches_and_the_nearest_text(harness, line_end):
    olds = ("result = 0", "for item in items:\n\tresult += item.price", "return len(item)", "zebra")
    assert hints(harness, SOURCE.replace("\n", line_end), *olds) == [
        "The matches start on lines 2, 9:\n"
        "1\tdef total(items):\n2\t    result = 0\n3\t    for item in items:\n...\n"
        "8\tdef count(items):\n9\t    result = 0\n10\t    return len(items)",
        "The nearest text differs only in white space:\n"
        "3\t    for item in items:\n4\t        result += item.price",
        "The nearest text is:\n10\t    return len(items)",
        "",
    ]


def test_many_matches_and_long_lines_are_cut(harness):
    (hint,) = hints(harness, f"same {'x' * 9000}\n" * 50, "same")
    heading, *rows = hint.split("\n")
    assert heading.endswith("8, 9, 10 and later ones:")
    assert rows == [f"{number}\tsame {'x' * 195} [...]" for number in range(1, 12)]


def test_of_a_long_text_the_part_that_differs_is_shown():
    lines = [f"value_{number} = {number}" for number in range(1, 201)]
    wanted = "\n".join(lines[50:150]).replace("= 120", "= 0")
    _, *rows = edit_hints.nearest("\n".join(lines), wanted, str).split("\n")
    assert rows == [f"{number}\tvalue_{number} = {number}" for number in range(117, 137)]


def test_secrets_are_masked_even_where_a_line_is_cut(harness):
    harness.write(".env", f"API_KEY={KEY}\n")
    content = f"client = connect(key='{KEY}')\n{' ' * 195}{KEY}\nclient.close()\n"
    for hint in hints(harness, content, "client", "client = connect(key='')"):
        assert "key='[secret]'" in hint and hint.endswith(NOTE)
        assert KEY[:5] not in hint


def test_a_stray_byte_is_replaced_and_a_binary_file_is_not_shown(harness):
    assert hints(harness, b"caf\xe9 x x", "x") == ["The matches start on line 1:\n1\tcaf\ufffd x x"]
    assert hints(harness, b"\0 x x", "x") == [""]


def test_the_work_does_not_grow_with_the_file(monkeypatch):
    tokens, compared = edit_hints._tokens, []
    monkeypatch.setattr(edit_hints, "_tokens", lambda text: compared.append(text) or tokens(text))
    hint = edit_hints.nearest("a = b(c)\n" * 1_000_000, "a = b(d)", str)
    assert hint.endswith("\n1\ta = b(c)")
    assert len(compared) < 100


def test_a_log_from_before_the_hints_still_reruns(harness, monkeypatch):
    harness.write("a.py", SOURCE)
    with monkeypatch.context() as old_release:
        for name in ("matches", "nearest"):
            old_release.setattr(edit_hints, name, lambda *_: "")
        log = harness.play([[edit("result = 0"), edit("return len(item)")], "Done."])
    assert not any("\n" in result.text for result in log.results)
    log.assert_rerun(workspace=harness.workspace)
    harness.write("a.py", "")
    with pytest.raises(AssertionError, match="differs in the result of edit"):
        log.assert_rerun(workspace=harness.workspace)

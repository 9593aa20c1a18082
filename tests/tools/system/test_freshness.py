import pytest

from support.harness import call
from support.snapshots import (
    bash,
    edit,
    read,
    turn,
    write,
)
from wakeline import tool

WRITES = [write("c.py", "limit = 2\n"), edit("c.py", "limit = 1", "limit = 2")]


def play(harness, user, *steps, **settings):
    @tool(effect="read")
    def meanwhile() -> str:
        user(harness.workspace / "c.py")
        return "The user has typed."

    harness.configure(**settings)
    harness.write("c.py", "limit = 1\n")
    steps = [call("meanwhile") if step is None else step for step in steps]
    return harness.run("Go.", [*steps, "Done."], tools=[meanwhile]).results


def types(path):
    path.write_text("limit = 15\n")


@pytest.mark.parametrize("snapshots", [True, False])
@pytest.mark.parametrize("change", WRITES, ids=["write", "edit"])
def test_what_the_user_typed_survives_until_it_is_read(harness, change, snapshots):
    look = bash("cp c.py seen")
    steps = [read("c.py"), None, change, look, change, read("c.py"), change]
    results = play(harness, types, *steps, snapshots=snapshots)
    assert [r.is_error for r in results] == [False, False, True, False, True, False, False]
    assert "Read it again" in results[2].text
    assert (harness.workspace / "seen").read_text() == "limit = 15\n"


def test_it_holds_after_a_write_and_across_a_resume(harness):
    turn(harness, write("c.py", "limit = 1\n"))
    harness.write("c.py", "limit = 15\n")
    harness.write("other.txt")
    log = turn(harness, WRITES[0], prompt="More.")
    assert log.results[-1].is_error
    log.assert_message("files-changed", "- c.py (modified)\n- other.txt (added)")
    assert len(turn(harness, prompt="And?").messages("files-changed")) == 1


def test_the_model_is_told_although_the_last_turn_only_answered(harness):
    turn(harness)
    harness.write("mine.txt")
    turn(harness, prompt="More.").assert_message("files-changed", "mine.txt")


def test_a_file_that_the_user_deleted_can_be_made_again_after_a_read(harness):
    steps = [read("c.py"), None, WRITES[0], read("c.py"), WRITES[0]]
    results = play(harness, lambda path: path.unlink(), *steps)
    assert "was deleted" in results[2].text and not results[4].is_error


@pytest.mark.parametrize("change", WRITES, ids=["write", "edit"])
@pytest.mark.parametrize(
    ("user", "steps"),
    [
        (types, [None]),
        (lambda path: path.write_text("limit = 1\n"), [read("c.py"), None]),
        (None, [read("c.py"), bash("echo '# more' >> c.py")]),
    ],
    ids=["never read", "saved unchanged", "its own command"],
)
def test_nothing_else_stops_a_write(harness, user, steps, change):
    assert not play(harness, user, *steps, change)[-1].is_error


def test_a_whole_file_is_not_replaced_after_a_command_that_only_names_it(harness):
    unnamed = bash("wc c.py; echo '# more' >> $(ls)")
    results = play(harness, None, read("c.py"), unnamed, *WRITES)
    assert "may be the user's" in results[2].text and not results[3].is_error


def test_reading_an_excerpt_does_not_allow_replacing_the_whole_file(harness):
    excerpt = call("read", file_path="c.py", limit=1)
    results = play(harness, types, read("c.py"), None, excerpt, WRITES[0], read("c.py"), WRITES[0])
    assert [result.is_error for result in results[3:]] == [True, False, False]


def test_a_file_that_was_read_with_cat_is_protected_too(harness):
    results = play(harness, types, bash("cat c.py"), None, WRITES[0], bash("cat c.py"), WRITES[0])
    assert [result.is_error for result in results[2:]] == [True, False, False]

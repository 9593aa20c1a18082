"""Approvals, plans and the model's questions at the terminal."""

import asyncio
import json

import pytest

from support.asking import FIELDS, FORMAT, PLAN, WHEN, ask, propose
from support.snapshots import write
from support.terminals import Terminal
from wakeline.cli import questions
from wakeline.events import vocabulary as v
from wakeline.projections.approvals import PLAN_RULE, QUESTION_RULE


@pytest.fixture(autouse=True)
def narrow(monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")


def answered(question, *lines):
    remaining = iter(lines)

    async def read(_):
        return next(remaining, None)

    answer = asyncio.run(questions.ask(question, "npm test", read))
    assert list(remaining) == []
    return answer


def asked(call, rule):
    return v.ApprovalAsked("q", call["name"], "c", "why", json.dumps(call["arguments"]), (rule,))


def test_p_is_an_answer_only_if_the_question_offers_a_prefix(capsys):
    assert answered(v.ApprovalAsked("q", "bash"), "p", "") is None
    assert "[p]" not in capsys.readouterr().err
    answer = answered(v.ApprovalAsked("q", "bash", prefixes=("bash(npm test:*)",)), "p")
    assert (answer.allow, answer.for_project, answer.for_session) == (True, True, False)
    assert "[p] always for `npm test` in this project" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("lines", "allow", "note"),
    [
        (["Y\n"], True, None),
        (["no"], False, None),
        (["n use two files"], False, "use two files"),
        (["no new files"], False, "no new files"),
        (["yes, but skip step 2", ""], False, "yes, but skip step 2"),
        (["yes, go ahead", "a"], True, None),
    ],
)
def test_only_a_plain_yes_approves_a_plan(lines, allow, note):
    answer = answered(asked(propose(), PLAN_RULE), "", *lines)
    assert (answer.allow, answer.note) == (allow, note)


def test_a_plan_is_rendered_within_the_width_and_hides_nothing(capsys):
    plan = f"{PLAN}\n\n{'long words ' * 20}\n\n<!-- aside -->\n\n[a]: hidden\n\n\x1b[2J &#x202e;"
    answered(asked(propose(f"{plan}\n\n|File|\n|-|\n|{'Z' * 90}|"), PLAN_RULE))
    shown = capsys.readouterr().err
    assert shown.count("Z") == 90 and "│\n  │\n" not in shown
    assert "│ Add a file\n" in shown and "1 Write made with care.\n" in shown
    assert all(text in shown for text in ("Vec<String>", "aside", "hidden", r"\x1b[2J"))
    assert "\u202e" not in shown and max(map(len, shown.splitlines())) < 60


def test_options_are_numbered_and_a_wrong_number_is_asked_again(capsys):
    wordy = FORMAT | {"options": [{"label": "CSV", "description": "漢字 and words " * 6}]}
    answer = answered(asked(ask(wordy, FIELDS, WHEN), QUESTION_RULE), "7", "", "1", "1,3", "12")
    assert answer.answers == (
        v.Choice("format", ("CSV",)),
        v.Choice("fields", ("name", "city")),
        v.Choice("when", (), "12"),
    )
    shown = capsys.readouterr().err
    assert "(2/3) Which fields? (choose any)\n  1. name\n" in shown and "from 1 to 1" in shown
    assert max(len(row) + 2 * row.count("漢") for row in shown.splitlines()) < 60
    assert not answered(asked(ask(WHEN), QUESTION_RULE), "-").allow


@pytest.mark.slow
def test_a_run_at_a_terminal_asks_plans_and_rings(harness):
    script = [ask(FORMAT), propose(), propose(), write("made"), "Done."]
    run = Terminal(harness, "run", "Go.", "--plan", "-m", harness.script(script))
    answers = [("Answer:", "2"), ("the plan?", "Add a test."), ("the plan?", "y")]
    for rung, (prompt, line) in enumerate(answers, 1):
        run.until(lambda r=rung, p=prompt: run.bells == r and run.cursor_row.endswith(p))
        assert not (harness.workspace / "made").exists()
        run.type(f"{line}\r")
    assert run.exit_code() == 0 and (harness.workspace / "made").exists()
    chosen, refused, *_ = harness.log().results
    assert "JSON" in chosen.text and "Add a test." in refused.text

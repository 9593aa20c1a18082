"""`ask_user_question`, answered through the inbox."""

import asyncio
import json

import pytest

from support.asking import (
    FIELDS,
    FORMAT,
    WHEN,
    ask,
    offered,
    offering_a_prefix,
    open_question,
    parked_chat,
    propose,
)
from support.harness import call
from wakeline.events.errors import UsageError
from wakeline.runtime.api import New, open_session
from wakeline.runtime.calls.answers import read_choice
from wakeline.runtime.session import results
from wakeline.runtime.setup.options import Options
from wakeline.tools.builtin.asking import Item, Option


def test_a_question_parks_and_a_headless_resume_delivers_its_answers(harness):
    id_ = parked_chat(harness, [ask(FORMAT, FIELDS, WHEN), "Done."])["id"]
    listed = harness.cli("inbox").stdout
    assert "Format: Which format?\n      1. CSV: opens in a spreadsheet\n      2. JSON" in listed
    assert f"approve {id_} --answer N --answer N --answer TEXT" in listed

    def approve(*texts, flags=(), **options):
        answers = (word for text in texts for word in ("--answer", text))
        return harness.cli("approve", id_, *answers, *flags, **options).stderr

    assert "needs an answer" in approve(expect=2)
    assert "3, not 1" in approve("1", expect=2)
    assert "only one option" in approve("1,2", "1", "now", expect=2)
    assert "never for the session" in approve("1", "1", "now", flags=["--always"], expect=2)
    approve("2: gzipped", "3, 1", "-", flags=["--resume"])
    log = harness.log()
    assert json.loads(log.results[0].text) == {
        "answers": [
            {"id": "format", "selected": ["JSON"], "custom": "gzipped"},
            {"id": "fields", "selected": ["name", "city"]},
            {"id": "when", "selected": []},
        ]
    }
    log.assert_clean_audit()
    log.assert_rerun()


def test_a_terminals_question_can_be_answered_after_its_host_has_gone(harness):
    async def leaves(*_):
        return None

    async def run():
        options = Options(harness.script([[ask(FORMAT), ask(WHEN)], ask(WHEN), "Done."]))
        await (await open_session(New(harness.workspace, "Go."), options, asker=leaves)).wait()

    with harness._isolated():
        asyncio.run(run())
    harness.cli("approve", open_question(harness)["id"], "--answer", "CSV", "--resume", expect=3)
    harness.cli("deny", open_question(harness)["id"], "--note", "No idea.", "--resume")
    answered, declined, headless = harness.log().results
    assert "CSV" in answered.text and "There is no tool" in headless.text
    assert declined.is_error and "own judgement" in declined.text and "No idea." in declined.text
    assert ["ask_user_question" in names for names in offered(harness.log())] == [True, False]


@pytest.mark.parametrize("how", ["policy", "role"])
def test_a_conversation_can_do_without_the_tool(harness, how):
    harness.role("talker", **{"extends": "coder"} if how == "policy" else {})
    harness.configure(gate_policies={"ask_user_question": "deny"} if how == "policy" else {})
    harness.cli("chat", "--role", "talker", "-m", harness.script(["Hi."]), input=b"Go.\n")
    assert "ask_user_question" not in offered(harness.log())[0]


def test_bad_questions_go_back_to_the_model_and_not_to_the_user(harness):
    twice = FORMAT | {"options": [{"label": "a"}] * 2}
    bad = [ask(), ask(WHEN, WHEN), ask(twice), ask(*({**WHEN, "id": str(n)} for n in range(11)))]
    question = parked_chat(harness, [bad, ask(WHEN | {"header": None, "options": None})])
    texts = [result.text for result in harness.log().results]
    assert all("Bad arguments" in text for text in texts)
    assert "same id" in texts[1] and "same label" in texts[2]
    assert question["kind"] == "question"


def test_an_ordinary_approval_takes_no_answers_and_no_prefix_that_it_does_not_offer(harness):
    harness.configure(gate_policies={"glob": "ask"})
    harness.play([call("glob", pattern="*"), "Done."], expect=3)
    id_ = open_question(harness)["id"]
    assert "a yes or a no" in harness.cli("approve", id_, "--answer", "1", expect=2).stderr
    assert "no command prefix" in harness.cli("approve", id_, "--for-project", expect=2).stderr
    assert open_question(harness)["id"] == id_


def test_approve_can_allow_the_prefix_that_a_question_offers(harness):
    id_ = offering_a_prefix(harness)
    assert "--for-project: always for `npm test` in this project" in harness.cli("inbox").stdout
    harness.cli("approve", id_, "--for-project")
    assert harness.log().data("approval/decided")[0]["forProject"]


@pytest.mark.parametrize(
    ("text", "selected", "custom"),
    [
        (" 2 ", ("8",), None),
        ("8", ("8",), None),
        ("many", ("many",), None),
        ("1 3", ("4", "many"), None),
        ("1: or fewer", ("4",), "or fewer"),
        ("3 retries", (), "3 retries"),
        ("2:30 pm", (), "2:30 pm"),
        (": 30", (), "30"),
        ("9" * 5000, (), "9" * 5000),
    ],
    ids=lambda value: str(value)[:20],
)
def test_numbers_choose_options_and_other_text_stays_the_persons_own(text, selected, custom):
    item = Item("n", "How many?", None, [Option(label) for label in ("4", "8", "many")], True)
    choice = read_choice(item, text)
    assert (choice.selected, choice.custom) == (selected, custom)
    with pytest.raises(UsageError, match="1 to 3"):
        read_choice(item, "30")


@pytest.mark.parametrize(
    ("asking", "flags", "expected"),
    [(ask(FORMAT), ["--answer", "2"], "JSON"), (propose(), ["--note", "Be brief."], "Be brief.")],
)
def test_an_answer_outlives_a_kill_before_its_result(harness, monkeypatch, asking, flags, expected):
    model = harness.script([asking, "Done."])
    harness.cli("code", "--plan", "-m", model, input=b"Go.\n", expect=3)
    harness.cli("approve", open_question(harness)["id"], *flags)
    path, at_the_kill, success = harness.log().path, [], results.success

    def remember(*arguments):
        at_the_kill.append(path.read_bytes())
        return success(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(results, "success", remember)
        harness.cli("resume", "last")
    path.write_bytes(at_the_kill[0])
    harness.cli("resume", "last")
    log = harness.log()
    assert not log.results[0].is_error and expected in log.results[0].text
    log.assert_clean_audit()

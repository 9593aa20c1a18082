import asyncio
import json
import logging
import re
import shutil
import time
from contextlib import aclosing, closing
from itertools import count
from pathlib import Path

import pytest

from support.asking import FIELDS, FORMAT, WHEN, ask, propose
from support.harness import call, until
from support.logs import text_of
from support.server import Server
from support.telegram import BOT, OWNER, TOKEN, Telegram, refusal
from support.workflows import at, define, finish, repository, write
from wakeline.events import vocabulary as v
from wakeline.events.reader import Reader
from wakeline.events.writer import write_whole
from wakeline.projections.approvals import Question
from wakeline.server.telegram import texts
from wakeline.server.telegram.bot import Bot
from wakeline.server.telegram.journal import Journal

KEY = "sk-" + "a1" * 15

pytestmark = pytest.mark.slow


def on(when, *replies):
    return {"when": when, "replies": list(replies)}


class Chat(Telegram):
    """With a server behind the bot."""

    def __init__(self, harness, capfd):
        super().__init__(harness)
        self.harness, self._capfd, self._said = harness, capfd, ""
        self.journal = harness.home / "telegram" / BOT / "session.v4.jsonl.zstd"

    def serve(self, *script):
        self.flags = ("-m", self.harness.script(list(script))) if script else ()
        self.start()

    def start(self):
        self.server = Server(self.harness, *self.flags)

    def pair(self, *script):
        self.serve(*script)
        self.write(self.said(r"/start \w+"))
        self.hear("Paired.")

    def said(self, pattern):
        """Waits for it on the server's stderr."""

        def look():
            self._said += self._capfd.readouterr().err
            assert "dummy-bot" not in self._said and "Traceback" not in self._said
            return re.findall(pattern, self._said)

        return until(look)[-1]

    def kill(self):
        self.server.process.kill()
        self.server.process.wait()

    def records(self):
        return [record for record in Reader(self.journal, live=True) if isinstance(record, v.Event)]

    def delivered(self):
        """Until the bridge has logged each message that got here."""
        logged = lambda: sum(isinstance(e.data, v.TelegramSent) for e in self.records())  # noqa: E731
        until(lambda: logged() >= len(self.sent))

    def kill_within(self, update):
        """Leaves all as a kill would between the last update's effect and the record of it."""
        self.settle()
        self.kill()
        events, reader = self.records(), Reader(self.journal)
        list(reader)
        taken = max(e.seq for e in events if isinstance(e.data, v.TelegramTaken))
        write_whole(self.journal, reader.header, events[: taken + 1])
        self.push(**update)


@pytest.fixture
def chat(harness, capfd):
    return Chat(harness, capfd)


def prompts(log):
    return [message["content"][0]["text"] for message in log.messages("user")]


def test_the_chat_is_told_why_a_message_has_to_wait(chat, harness):
    chat.pair(on("Hello", "Hi."))
    chat.write("Hello")
    chat.hear("Hi.")
    until(lambda: harness.log().summary.status == "completed")
    Path(chat.flags[1].removeprefix("script/")).unlink()
    chat.write("Hello again")
    assert "No such file" in chat.hear("Note: the session cannot continue yet")["text"]


def test_the_code_pairs_one_private_chat_once(chat, harness):
    chat.serve(on("Hello", f"<b>Hi</b> *there* {KEY} {TOKEN}"))
    code = chat.said(r"/start \w{24}")
    chat.write("Hello, too early")
    chat.write("/start wröng \ud83d", user=7)
    chat.write(code, user=7, group=-5)
    chat.push(message={"unheard": "of"})
    chat.write(code)
    chat.write(code, user=7)
    chat.write("Hello from a stranger", user=7)
    chat.write("Hello from a group", group=-5)
    chat.write("Hello")
    assert chat.hear("Hi")["text"] == f"<b>Hi</b> *there* [secret] {BOT}:[secret]"
    assert len(chat.sent) == 2
    assert all(m["chat_id"] == OWNER and "parse_mode" not in m for m in chat.sent)
    (log,) = harness.logs()
    assert prompts(log) == ["Hello"] and log.messages("user")[0]["source"]["channel"] == "telegram"
    assert b"dummy-bot" not in text_of(chat.journal)
    assert [s["id"] for s in harness.cli("ls", "--json").json] == [log.id]

    chat.kill()
    shutil.rmtree(chat.journal.parent)
    chat.start()
    until(lambda: chat.said(r"/start \w+") != code)
    chat.write(code)
    chat.write(chat.said(r"/start \w+"), user=7)
    until(lambda: len(chat.sent) == 3)
    assert chat.sent[-1]["chat_id"] == 7


def test_options_are_buttons_and_answer_takes_the_rest(chat, harness):
    chat.pair(
        on("Go", ask(FORMAT), ask(FIELDS, WHEN), "Noted."), on("Plan", propose(), "Revising.")
    )
    chat.write("/answer 1")
    chat.hear("No question or plan waits")
    chat.write("Go")
    chat.press(chat.hear("1. CSV: opens in a spreadsheet"), "2. JSON")
    chat.hear("one line for each question")
    chat.write("/answer 1,2")
    chat.hear("2, not 1")
    chat.write("/answer 1,2\nby Friday")
    chat.hear("Noted.")
    first, second = (json.loads(result.text)["answers"] for result in harness.log().results)
    assert first == [{"id": "format", "selected": ["JSON"]}]
    assert (second[0]["selected"], second[1]["custom"]) == (["name", "age"], "by Friday")

    until(lambda: harness.cli("resume", "last", "--plan", expect=None).code == 0)
    chat.write("Plan")
    chat.hear("# Add a file")
    chat.write("/answer Use two files.")
    chat.hear("Revising.")
    assert "Use two files." in harness.log().results[-1].text


def test_commands_failures_and_the_rest_of_an_earlier_conversation(chat, harness):
    harness.configure(gate_policies={"glob": "ask"})
    chat.pair(
        on("Slow", call("glob", pattern="*"), "At last."),
        on("/usr/bin", {"error": {"status": 400}}),
    )
    for text, reply in [
        ("/status", "no conversation yet"),
        ("/steer Hurry", "nothing to steer"),
        ("/nope", "There is no /nope"),
        (None, "Only text"),
    ]:
        chat.write(text)
        chat.hear(reply)
    chat.write("Slow")
    asked = chat.hear("glob needs approval")
    chat.write("/status@some_bot")
    assert "Open questions: 1" in chat.hear(": waiting")["text"]
    chat.write("/new")
    chat.write("/usr/bin is odd")
    chat.hear("The turn failed")
    chat.press(asked, "Approve")
    assert chat.hear("At last.")["text"].startswith("From the earlier conversation")
    first, second = harness.logs()
    assert (prompts(first), prompts(second)) == (["Slow"], ["/usr/bin is odd"])
    until(lambda: v.TelegramThread(first.id, "closed") in [e.data for e in chat.records()])


def test_a_run_is_steered_once_asks_by_buttons_and_reports(chat, harness):
    nodes = {"do": {"type": "task", "next": "ask"}, "ask": {"type": "human", "question": "Well?"}}
    define(repository(harness, gate_policies={"write": "ask"}), nodes)
    steered = on("(via telegram)", write("made", "PRIVATE"), finish("PRIVATE too"))
    please = on("Please", call("start_workflow", workflow="flow", request="Job."), "Started.")
    chat.pair(please, at("do", {"hang": True}), steered, on("finished.", "It is done."))
    chat.write("Please")
    chat.hear("Started.")
    until(lambda: len(logs := harness.logs()) == 3 and logs[2].events("request/header"))
    steer = chat.write("/steer Hurry up.")
    asked = chat.hear("write needs approval")
    assert "file_path: made" in asked["text"] and "`gate_policies` asks" in asked["text"]
    chat.kill_within(steer)
    chat.start()
    chat.hear("may not have arrived")
    chat.press(asked, "Deny", user=7)
    chat.press(asked, "Approve")
    chat.hear("Approved: write")
    chat.press(asked, "Deny")
    chat.hear("no longer open")
    chat.press(chat.hear("Well?"), "Approve")
    chat.hear("It is done.")
    thread, run, task = harness.logs()
    assert [note["note"] for note in run.data("steered")] == ["Hurry up."]
    (decided,) = task.data("approval/decided")
    assert (decided["outcome"], decided["decidedBy"]["channel"]) == ("allowed-once", "telegram")
    review = chat.hear("Well?")  # Only a review shows what is in the files.
    assert "+PRIVATE" in review["text"]
    others = [body for _, body in chat.calls if body.get("text") != review["text"]]
    assert "PRIVATE" not in json.dumps(others)
    assert [method for method, _ in chat.calls].count("editMessageReplyMarkup") == 3
    thread.assert_clean_audit()


def test_a_review_has_its_diff_and_test_result_and_a_reply_is_its_note(chat, harness):
    repository(harness, test_command="true")
    lines = "".join(f"línea {number}\n" for number in range(2000))
    chat.pair(
        on("Please", call("start_workflow", workflow="fix", request="Job."), "Started."),
        at("fix", write("app.txt", f"{KEY}\n{lines}"), finish()),
        on("Shorter.", write("app.txt", "short\n"), finish()),
        on("declined", "A pity."),
    )
    chat.write("Please")
    first = chat.hear("Commit this fix?")
    (document,) = chat.documents
    assert "✓" in first["text"] and "+2,001 -1" in first["text"]
    assert lines.replace("lí", "+lí") in document["document"] and KEY not in json.dumps(chat.calls)
    chat.write("Shorter.", reply_to=document)
    second = chat.hear("\n+short\n")
    chat.write("Too late.", reply_to=first)
    chat.hear("no longer open")
    chat.press(second, "Decline")
    chat.hear("Declined.")
    notes = [decided.get("note") for decided in harness.logs()[1].data("approval/decided")]
    assert notes == ["Shorter.", None] and len(chat.documents) == 1


def test_deny_keeps_a_command_from_running(chat, harness):
    harness.configure(gate_policies={"bash": "ask"})
    chat.pair(on("Go", call("bash", command="touch made"), "I may not."))
    chat.write("Go")
    chat.press(chat.hear("command: touch made"), "Deny")
    chat.hear("I may not.")
    assert not (harness.workspace / "made").exists()


def test_a_kill_repeats_no_update_and_loses_no_reply(chat, harness):
    chat.pair(*(on(word, f"Got {word}.") for word in ("One", "Two", "Three", "Four")))
    for word in ("One", "Two"):  # the first of a thread, and a later one
        chat.fault = lambda method, _: method == "sendMessage" and refusal(502, "Bad Gateway")
        update = chat.write(word)
        chat.settle()
        chat.server.wait(harness.log().id, answer=f"Got {word}.", status="completed")
        chat.kill_within(update)
        chat.fault = lambda *_: None
        chat.start()
        chat.hear(f"Got {word}.")
        chat.settle()
        chat.delivered()
    updates = [chat.write("/new"), chat.write("Three")]
    chat.hear("Got Three.")
    chat.settle()
    chat.delivered()
    chat.kill()
    harness.cli("resume", "last", "Four")
    for update in updates:  # as if they had never been confirmed
        chat.push(**update)
    chat.start()
    chat.hear("Got Four.")
    chat.settle()
    assert [prompts(log) for log in harness.logs()] == [["One", "Two"], ["Three", "Four"]]
    assert len(chat.texts) == len(set(chat.texts)) == 6


def test_update_ids_may_start_again(chat):
    chat.pair(on("One", "First."), on("Two", "Second."))
    for first_id, text, reply in [(3, "One", "First."), (3, "Two", "Second.")]:
        chat.settle()
        polls = len(chat.calls)
        until(lambda n=polls: any(m == "getUpdates" for m, _ in chat.calls[n:]))
        chat.update_ids = count(first_id)
        chat.write(text)
        chat.hear(reply)


def test_a_long_reply_comes_whole_through_limits_and_a_restart(chat):
    long, tries = "a" + "😀" * 3000 + "\n" + "word " * 1500 + "End.", []

    def limit(method, _):
        if method == "sendMessage" and len(chat.sent) == 2:
            tries.append(time.monotonic())
            return refusal(429, "Too Many Requests", retry_after=1)
        return None

    chat.pair(on("Go", long))
    chat.fault = limit
    chat.write("Go")
    until(lambda: len(tries) == 2)
    assert tries[1] - tries[0] >= 1
    chat.kill()
    chat.fault = lambda *_: None
    chat.start()
    chat.hear("End.")
    assert "".join(chat.texts[1:]) == long


def test_troubles_are_named_and_outlived(chat, harness):
    troubles = [(None, None), refusal(409, f"Conflict at /bot{TOKEN}")]
    chat.fault = lambda *_: troubles and troubles.pop()
    chat.pair(on("One", "Refused."), on("Two", "Fine."))
    chat.said("stop the other program")
    chat.said("cannot be reached")
    chat.fault = lambda _, body: body.get("text") == "Refused." and refusal(400, "Bad Request")
    chat.write("One")
    chat.said("a message is left out")
    chat.delivered()
    second = Server(harness, *chat.flags)
    chat.said("another `wakeline serve` is already using this bot")
    chat.server.process.terminate()
    assert chat.server.process.wait(20) == 0
    chat.write("Two")
    chat.hear("Fine.")
    assert second.get("/health")["status"] == "ok"


@pytest.mark.parametrize(
    "name, value, remedy",
    [
        ("TELEGRAM_BOT_TOKEN", f"{TOKEN}-revoked", "401.*check TELEGRAM_BOT_TOKEN"),
        ("TELEGRAM_BOT_TOKEN", "dummy-bot/token", "copy it from @BotFather"),
        ("TELEGRAM_BASE_URL", "127.0.0.1", "TELEGRAM_BASE_URL must be like"),
    ],
)
def test_a_bad_setting_stops_only_the_bridge(chat, harness, name, value, remedy):
    harness.env[name] = value
    chat.serve()
    chat.said(f"{remedy}.*continues without it")
    assert chat.server.get("/runs") == []


def test_a_viewer_has_no_bridge(chat, harness):
    server = Server(harness, "--root", harness.workspace)
    assert server.get("/runs") == []
    server.process.terminate()
    assert server.process.wait(20) == 0 and not chat.calls and not chat.journal.exists()


def test_the_http_library_logs_no_token(chat, harness, caplog):
    async def poll():
        async with aclosing(Bot(TOKEN, harness.env["TELEGRAM_BASE_URL"])) as bot:
            return await bot.updates(None)

    chat.write("Hello")
    with caplog.at_level(logging.DEBUG):
        assert asyncio.run(poll())[0].message.text == "Hello"
    assert caplog.text and "dummy-bot" not in caplog.text


@pytest.mark.parametrize(
    "tool, arguments, shown",
    [
        ("bash", {"command": "cat > a <<'E-1'\nPRIVATE\nE-1\nls"}, "cat > a <<'E-1'\n[… 3 more"),
        ("bash", {"command": "tee a <<< 'PRIVATE; PRIVATE' && ls"}, "&& ls"),
        ("bash", {"command": 'echo "x > PRIVATE" PRIVATE >> a; ls'}, ">> a; ls"),
        ("bash", {"command": "printf '%s' PRIVATE | tee a"}, "| tee a"),
        ("bash", {"command": "python -c 'a = 1\nPRIVATE' b"}, "python -c […] b"),
        ("bash", {"command": f"sed -i 's/a/{'PRIVATE' * 20}/' b"}, "sed -i […] b"),
        ("edit", {"file_path": "a", "old_string": "PRIVATE", "new_string": "PRIVATE"}, "path: a"),
        ("dispatch_worker", {"worker": "claude", "task": "PRIVATE"}, "worker: claude"),
        ("human", {"question": "Why", "context": "PRIVATE"}, "Why"),
        ("custom", {"rows": {"a": "PRIVATE"}}, "custom needs approval"),
    ],
)
def test_a_question_holds_no_contents_and_says_so(tool, arguments, shown):
    text = texts.question(Question("q-1", "s", tool, arguments, "Why", "s"))
    assert shown in text and "PRIVATE" not in text and "Not all of it" in text


def test_a_plain_command_is_shown_whole():
    command = "git commit -m 'Fix it' &&\ngit push origin main 2>&1 | tail"
    asked = Question("q-1", "s", "bash", {"command": command, "description": "Push"}, "Why", "s")
    assert texts.question(asked) == f"bash needs approval\nWhy\ncommand: {command}"


def test_a_stored_journal_opens(harness):
    stored = Path(__file__).parents[2] / f"fixtures/0.1.0/sessions/_no-cwd/telegram-{BOT}"
    shutil.copytree(stored, harness.home / "telegram" / BOT)
    with closing(Journal(harness.home, BOT)) as journal:
        assert journal.paired.chat == OWNER and journal.threads == (journal.current,)
        assert (len(journal.handled), len(journal.sent), journal.taken) == (2, 2, None)


def test_steering_one_of_several_runs(chat, harness):
    define(repository(harness), {"do": {"type": "task"}})
    start = call("start_workflow", workflow="flow", request="Job.")
    chat.pair(
        on("Please", start, start, "Started."),
        at("do", {"hang": True}),
        on("(via telegram)", finish()),
        on("finished.", "One is done."),
    )
    chat.write("Please")
    until(lambda: sum(bool(log.events("request/header")) for log in harness.logs()) == 3)
    first, second = harness.logs()[0].children()
    chat.write("/steer Hurry.")
    listed = chat.hear("Several runs")["text"]
    assert texts.short(first.id) in listed and texts.short(second.id) in listed
    chat.write(f"/steer {texts.short(second.id)} Hurry.")
    chat.hear("One is done.")
    chat.write(f"/steer {texts.short(second.id)} Too late.")
    chat.hear("is not active")
    chat.write(f"/steer {first.id} You too.")
    chat.hear(f"The run {texts.short(first.id)} has your note.")
    notes = [[note["note"] for note in harness.log(r.id).data("steered")] for r in (first, second)]
    assert notes == [["You too."], ["Hurry."]]


def test_a_cancel_and_a_pause_are_told_once_the_bot_is_unblocked(chat, harness):
    harness.role("assistant", tools=["read"], max_steps=1)
    chat.pair(on("Hang", {"hang": True}), on("Look", call("glob", pattern="*"), "Seen."))
    chat.delivered()
    chat.fault = lambda method, _: method == "sendMessage" and refusal(403, "Forbidden")
    chat.write("Hang")
    thread = harness.log(timeout=20).id
    chat.server.wait(thread, status="running")
    chat.settle()
    chat.server.post(f"/runs/{thread}/cancel")
    chat.write("Look")
    chat.server.wait(thread, status="paused")
    chat.said("403.*unblock the bot")
    chat.fault = lambda *_: None
    paused = chat.hear("Paused: ")["text"]
    assert chat.texts[-2:] == ["The turn was cancelled.", paused]
    assert "step limit of 1" in paused
    assert paused.endswith(f"To continue: `wakeline resume {texts.short(thread)}`.")

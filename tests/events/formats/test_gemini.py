"""Gemini CLI's rewritten messages, its edits of a chat, and the copies that it leaves."""

import json
from hashlib import sha256

import pytest

from support.histories import at, conversation, save, shown, spent
from wakeline.events.follower import Follower

pytestmark = pytest.mark.slow

HEADER = {"sessionId": "chat-1", "projectHash": sha256(b"/w").hexdigest(), "startTime": at(0)}
CHATS = ".gemini/tmp/w/chats"
READ = {"id": "c", "name": "read_file", "args": {}, "status": "success", "result": "Its text"}


def user(text):
    return {"id": text, "timestamp": at(1), "type": "user", "content": [{"text": text}]}


def reply(text, **more):
    row = {"id": text, "timestamp": at(2), "type": "gemini", "content": text}
    return row | {"model": "gemini-2.5-flash", "tokens": {"input": 100, "output": 10}} | more


def chat(harness, *rows):
    return save(harness, f"{CHATS}/session-1.jsonl", [HEADER, *rows])


def test_a_repeated_id_replaces_a_row_however_far_back(harness):
    late = reply("A", content="A, in full", toolCalls=[READ])
    path = chat(
        harness, user("Q"), reply("A", tokens=None), reply("B"), user("R"), late, reply("C")
    )
    assert conversation(harness, path) == ["Q", "A, in full", "Its text", "B", "R", "C"]
    assert (shown(harness, path)["turns"], spent(harness)) == (2, (3, 300, 30))


@pytest.mark.parametrize(
    ("edit", "left"),
    [
        ({"$rewindTo": "B"}, ["Q", "A", "R"]),
        ({"$rewindTo": "unknown"}, []),
        ({"$set": {"messages": [user("R"), reply("B", tokens=None)]}}, ["R", "B"]),
        ({"$set": {"messages": [user("Q"), reply("A")]}}, ["Q", "A"]),
        ({"$patch": {"removeIds": ["A", "R"]}}, ["Q", "B"]),
    ],
)
def test_what_leaves_the_chat_stays_paid_for(harness, edit, left):
    path = chat(harness, user("Q"), reply("A"), user("R"), reply("B"), edit, user("S"), reply("C"))
    assert conversation(harness, path) == [*left, "S", "C"]
    assert spent(harness) == (3, 300, 30)


def test_a_compression_is_no_turn_and_comes_before_what_it_kept(harness):
    summary = user("<state_snapshot>So far")
    thanks = {"id": "ok", "type": "gemini", "content": [{"text": "Got it."}]}
    patch = {"$patch": {"removeIds": ["Q", "A"], "orderIds": [summary["id"], "ok", "R", "B"]}}
    title = {"$set": {"summary": "A title"}}
    path = chat(
        harness, user("Q"), reply("A"), user("R"), reply("B"), summary, thanks, patch, title
    )
    first, *kept = conversation(harness, path)
    assert "So far" in first and kept == ["R", "B"]
    found = shown(harness, path)
    assert (found["title"], found["turns"], spent(harness)) == ("A title", 2, (2, 200, 20))


def test_a_chat_that_was_moved_and_resumed_is_listed_once(harness):
    messages = [user("Q"), reply("A")]
    for project in (HEADER["projectHash"], "w"):
        old = save(harness, f".gemini/tmp/{project}/chats/session-1.json", [])
        old.write_text(json.dumps(HEADER | {"messages": messages}, indent=2))
    save(harness, ".gemini/projects.json", [{"projects": {"/w": "w"}}])
    assert [one["path"] for one in harness.cli("ls", "--all", "--json").json] == [str(old)]
    chat(harness, *messages, user("R"), reply("B"))
    (listed,) = harness.cli("ls", "--all", "--json").json
    assert (listed["cwd"], listed["turns"], spent(harness)) == ("/w", 2, (2, 200, 20))
    assert shown(harness, "chat-1")["answer"] == "B"


def test_a_document_that_is_cut_short_keeps_its_whole_messages(harness):
    path = save(harness, f"{CHATS}/session-1.json", [])
    text = json.dumps(HEADER | {"messages": [user("Q"), reply("A"), user("R")]}, indent=2)
    path.write_text(text[:-40])
    done = harness.cli("show", "chat-1", "--json", expect=1)
    assert done.json["answer"] == "A" and "cut short" in done.stderr


def test_a_subagent_is_a_child_of_the_chat_that_names_its_folder(harness):
    chat(harness, user("Q"), reply("A", toolCalls=[READ]), reply("B"))
    header = HEADER | {"sessionId": "chat-2", "kind": "subagent"}
    save(harness, f"{CHATS}/chat-1/chat-2.jsonl", [header, user("Look"), reply("Seen")])
    assert [child["id"] for child in shown(harness, "chat-1")["children"]] == ["chat-2"]
    assert (shown(harness, "chat-2")["parent"], spent(harness)) == ("chat-1", (3, 300, 30))


def test_a_follower_gets_an_answer_at_once_and_its_calls_if_they_come_later(harness):
    rows = [user("Q"), reply("Looking")]
    follower = Follower(chat(harness, *rows))
    assert "assistant/message" in [event.type for event in follower.poll()]
    chat(harness, *rows, reply("Looking", toolCalls=[READ]))
    later = list(follower.poll())
    assert "tool/result" in [event.type for event in later]
    assert not any(b'"text":"Looking"' in event.line for event in later)


def test_counts_in_a_row_of_an_unknown_type_are_reported(harness):
    chat(harness, user("Q"), reply("A", toolCalls=[READ | {"name": None}]), reply("B", type="new"))
    done = harness.cli("usage", "--all", "--json", expect=1)
    assert done.json["total"]["requests"] == 1 and "line 4" in done.stderr

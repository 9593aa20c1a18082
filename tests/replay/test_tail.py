import asyncio
import json
import signal

import pytest
import zstandard

import wakeline
from support import transcripts
from support.harness import call, until
from support.logs import assistant, closing, frame, numbered, opening, row, stored, tool_call, user
from wakeline.events.follower import Follower


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


def said(seq, text):
    return frame(user(text, seq=seq))


def polled(follower):
    return [getattr(record, "code", None) or record.data.text for record in follower.poll()]


@pytest.fixture
def followed(harness):
    path = stored(harness, opening())
    follower = Follower(path)
    assert len(list(follower.poll())) == 4
    return path, follower


def test_a_frame_that_is_written_byte_by_byte_arrives_once_when_it_is_whole(followed):
    path, follower = followed
    *start, last = said(4, "a")
    for byte in start:
        append(path, bytes([byte]))
        assert polled(follower) == []
    append(path, bytes([last]))
    assert (polled(follower), polled(follower)) == (["a"], [])


def test_a_torn_frame_that_recovery_cuts_off_and_writes_again_arrives_once(followed):
    path, follower = followed
    whole = path.read_bytes()
    append(path, frame(user("a", seq=4), user("b" * 99, seq=5))[:-2])
    assert polled(follower) == []
    path.write_bytes(whole + said(4, "a"))
    assert polled(follower) == ["a"]


def test_after_a_rollback_of_what_was_seen_the_new_events_are_not_dropped(followed):
    path, follower = followed
    whole = path.read_bytes()
    append(path, said(4, "a"))
    assert polled(follower) == ["a"]
    path.write_bytes(whole + said(4, "b") + said(5, "c"))
    assert polled(follower) == ["b", "c"]


def test_damage_is_reported_once_and_a_repair_repeats_nothing(harness, followed):
    path, follower = followed
    append(path, b"\0" * 9)
    assert polled(follower) == ["zero-fill"]
    append(path, said(9, "a"))
    assert polled(follower) == ["a"]
    harness.cli("repair", "s1", "--apply")
    types = [record.type for record in follower.poll()]
    assert types == [
        "user/message",
        "step/end",
        "turn/end",
        "plugin:wakeline/repair",
        "plugin:wakeline/seal",
    ]


def tailing(harness, *arguments):
    output = harness.root / "tail.out"
    with output.open("wb") as file:
        process = harness.spawn("tail", "-f", "--json", *arguments, stdout=file)
    return process, lambda: [json.loads(line) for line in output.read_text().split("\n")[:-1]]


def test_tail_prints_the_last_events_of_a_type(harness):
    log = harness.play([call("glob", pattern="*"), call("glob", pattern="a"), "Done."])
    printed = harness.cli("tail", "last", "-n", 3, "--type", "tool", "--json").stdout.splitlines()
    expected = [event for event in log.events() if event["type"].startswith("tool/")][-3:]
    assert list(map(json.loads, printed)) == [event | {"session": log.id} for event in expected]
    assert len(harness.cli("tail").stdout.splitlines()) == 10


def test_following_a_store_shows_sessions_that_start_later_and_none_of_the_past(harness):
    old = harness.play(["One.", "Two."])
    stored(harness, [entry | {"time": 2**42} for entry in opening()], "marker")
    process, seen = tailing(harness, "-n", 1)
    until(seen)
    (harness.workspace / "sub").mkdir()
    harness.cli("resume", old.id, "More.")
    resumed = harness.log(old.id).events()[len(old.events()) :]
    until(lambda: len(seen()) > len(resumed))  # Logs that change together come in any order.
    new = harness.play([*[call("glob", pattern="*")] * 30, "Done."], cwd=harness.workspace / "sub")
    expected = resumed + new.events()
    until(lambda: len(seen()) > len(expected))
    process.send_signal(signal.SIGINT)
    assert (process.wait(20), process.stderr.read()) == (130, b"")
    assert [{k: v for k, v in event.items() if k != "session"} for event in seen()[1:]] == expected


def test_following_a_session_picks_up_its_child_and_no_stranger(harness):
    path = stored(harness, [*opening(), assistant(calls="a"), tool_call("a")])
    _, seen = tailing(harness, "s1", "-n", 1)
    until(seen)
    catalog = {"version": 0, "childId": "kid", "childCreatedAt": 1, "mode": "one-shot"}
    append(path, frame(row("subagent/catalog", catalog, seq=6)))
    stored(harness, opening(), "stranger")
    until(lambda: len(seen()) == 2)
    child = stored(harness, opening(), "kid", origin="subagent", parentSession="s1")
    until(lambda: len(seen()) == 6)
    append(child, frame(*numbered([*opening(), *closing()])[4:]))
    until(lambda: len(seen()) == 8)
    assert [(e["session"], e["seq"]) for e in seen()] == [
        ("s1", 5),
        ("s1", 6),
        *(("kid", n) for n in range(6)),
    ]


def test_python_can_read_and_follow_a_log(harness):
    path = stored(harness, opening())
    log = wakeline.open_log("s1", root=harness.home / "sessions")
    assert [event.data.text for event in log.events("user/*")] == ["Hi"]
    assert (log.summary().status, [message.text for message in log.surface()]) == (
        "crashed",
        ["Hi"],
    )

    async def follow():
        async for event in log.follow("user/message", after=2):
            if event.seq == 4:
                return event.data.text
            append(path, said(4, "Live"))
        return None

    assert asyncio.run(asyncio.wait_for(follow(), 20)) == "Live"
    with pytest.raises(wakeline.WakelineError, match="not a session log"):
        wakeline.open_log(harness.write("notes.txt", "hello"))


def test_events_that_look_alike_are_all_given_also_around_a_line_that_spans_frames(followed):
    path, follower = followed
    lines = b"".join(json.dumps(user("same", seq=seq)).encode() + b"\n" for seq in (4, 5, 6))
    append(path, zstandard.compress(lines[:-9]))
    assert polled(follower) == ["same", "same"]
    append(path, zstandard.compress(lines[-9:]))
    assert polled(follower) == ["same"]


def test_a_follower_moves_on_to_the_log_that_replaces_an_old_format(harness):
    follower = Follower(stored(harness, [*opening(), *closing()], version=3, tail=b"\0"))
    list(follower.poll())
    harness.cli("repair", "s1", "--apply")
    assert [event.type for event in follower.poll()][-2:] == [
        "plugin:wakeline/repair",
        "plugin:wakeline/seal",
    ]


def test_python_is_warned_of_damage(harness):
    log = wakeline.open_log(stored(harness, opening(), tail=b"\0"))
    with pytest.warns(RuntimeWarning, match="zero bytes"):
        assert len(list(log.events())) == 4


def test_a_transcript_that_names_no_folder(harness):
    path = transcripts.saved(harness.root / "t.jsonl", [transcripts.typed("Hello.", cwd=None)])
    assert "Hello." in harness.cli("tail", path).stdout

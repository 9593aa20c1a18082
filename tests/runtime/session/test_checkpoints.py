"""A resume may start from a checkpoint, and must then do exactly what it does without one."""

import os
import pickle
from pathlib import Path

import pytest
import zstandard

from support.harness import call
from support.logs import frame, row, text_of
from wakeline.events import frames
from wakeline.events.position import Position
from wakeline.events.reader import Reader
from wakeline.events.vocabulary import Event
from wakeline.events.writer import Mark
from wakeline.projections import cache, checkpoints
from wakeline.projections.state import State
from wakeline.runtime.session.log import Session

FIRST = [call("write", file_path="a", content="1"), call("read", file_path="a"), "One."]


@pytest.fixture
def log(harness, monkeypatch):
    monkeypatch.setattr(checkpoints, "INTERVAL", 5)
    monkeypatch.setattr(cache, "code_changed_since", lambda _: False)
    harness.git("init")
    return harness.play([{"replies": FIRST}, {"when": "More.", "replies": ["Two."]}])


def content(value):
    """Spell out an object and all that it holds, so that two can be compared."""
    if not hasattr(value, "__dict__") or isinstance(value, tuple):
        return value
    return {k: content(v) for k, v in vars(value).items() if k not in ("_readers", "projections")}


def saved(harness):
    (path,) = (harness.home / "cache" / "checkpoints").iterdir()
    return path


def test_only_later_events_are_folded_and_the_state_is_the_same(harness, log, monkeypatch):
    older = saved(harness).read_bytes()
    seq = checkpoints.load(harness.home, log.path).state.seq
    harness.cli("resume", log.id, "More.")
    saved(harness).write_bytes(older)
    with Session.open(log.path) as whole:
        pass
    folded, apply = [], State.apply
    monkeypatch.setattr(State, "apply", lambda self, e: (folded.append(e.seq), apply(self, e)))
    with Session.open(log.path, home=harness.home) as quick:
        assert folded == list(range(seq + 1, whole.state.seq + 1)) != []
        assert content(quick.position) == content(whole.position)
        assert content(quick.state) == content(whole.state)
    harness.log(log.id).assert_clean_audit()  # The new seal covers the bytes that were skipped.


def test_every_state_in_the_fixtures_can_be_loaded_again(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "code_changed_since", lambda _: False)
    logs = list((Path(__file__).parents[3] / "fixtures").glob("**/session.v4.jsonl.zstd"))
    assert logs
    for path in logs:
        reader, position, state = Reader(path), Position(), State()
        for event in (record for record in reader if isinstance(record, Event)):
            position.advance(event)
            state.apply(event)
            if event.seq % 25 == 24:
                mark = Mark(reader.header, 0, b"", position)
                checkpoints.save(tmp_path, path, checkpoints.Checkpoint(mark, state))
                loaded = checkpoints.load(tmp_path, path)
                assert content(loaded.state) == content(state)
                assert content(loaded.mark.position) == content(position)


def test_damage_before_a_checkpoint_is_refused(harness, log):
    data = bytearray(log.path.read_bytes())
    data[len(data) // 2] ^= 1
    log.path.write_bytes(data)
    assert "wakeline repair" in harness.cli("resume", log.id, "More.", expect=1).stderr
    assert log.path.read_bytes() == data


def test_a_broken_rule_after_a_checkpoint_is_refused(harness, log):
    stray = row("step/end", {"turn": 9, "step": 9}, seq=text_of(log.path).count(b"\n") - 1)
    log.path.write_bytes(log.path.read_bytes() + frame(stray))
    assert "names step 9.9" in harness.cli("resume", log.id, "More.", expect=1).stderr


def test_a_torn_frame_after_a_checkpoint_is_set_aside(harness, log):
    log.path.write_bytes(log.path.read_bytes() + frames.MAGIC)
    assert harness.cli("resume", log.id, "More.", "--json").json["answer"] == "Two."
    harness.log(log.id).assert_clean_audit()


def test_an_unusable_checkpoint_is_ignored(harness, log):
    class Foreign:
        def __reduce__(self):
            return os.mkdir, (str(harness.root / "made"),)

    stamp, _, body = saved(harness).read_bytes().partition(b"\n")
    foreign = zstandard.compress(pickle.dumps(Foreign()))
    for data in (b"", b"1\n" + body, stamp + b"\n" + body[:-9], stamp + b"\n" + foreign):
        saved(harness).write_bytes(data)
        assert checkpoints.load(harness.home, log.path) is None
    assert harness.cli("resume", log.id, "More.", "--json").json["answer"] == "Two."
    assert not (harness.root / "made").exists()


def test_clean_removes_checkpoints(harness, log):
    path = saved(harness)
    harness.cli("clean", "--caches")
    assert not path.exists()

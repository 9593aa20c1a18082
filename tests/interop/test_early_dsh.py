"""dsh's earliest logs, as wakeline and real dsh upgrade them."""

import json

import pytest

import wakeline
from support import early_dsh
from support.logs import frame
from support.peers import Judge

pytestmark = pytest.mark.interop


def conversation(path):
    messages = wakeline.open_log(path).surface()
    return [(m.id, m.role, m.text, m.source) for m in messages if m.role != "system"]


def test_real_dsh_upgrades_it_to_the_same_messages(harness):
    plain = early_dsh.save(harness.home / "sessions", harness.workspace)
    ours, (header, *rows) = conversation(plain), map(json.loads, plain.read_bytes().splitlines())
    plain.with_suffix(".jsonl.zstd").write_bytes(frame(header) + frame(*rows))
    plain.unlink()
    Judge(harness).run("Go on.", {"when": "Go on.", "replies": ["Yes."]}, session=early_dsh.ID)
    assert conversation(plain.with_name("session.v4.jsonl.zstd"))[: len(ours)] == ours


@pytest.mark.parametrize("command", ["import", "fork"])
def test_real_dsh_resumes_our_copy(harness, command):
    harness.cli(command, early_dsh.save(harness.root / "old", harness.workspace))
    id_ = harness.log().summary.id
    harness.mock({"when": "Ours.", "replies": ["Heard."]})
    harness.cli("resume", id_, "Ours.", "-m", "deepseek/deepseek-v4-flash")
    sent = Judge(harness).resume_twice(id_).requests[0].body
    assert all(words in sent for words in (b"In short.", b"Short.", b"Steer.", b"Again."))

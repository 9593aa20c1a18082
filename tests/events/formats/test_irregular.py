"""Histories that were renamed, or that lack or misspell what their format usually has."""

import re
import time
from pathlib import Path

import pytest

from support.field import install
from support.histories import at, save, spent
from support.rollouts import Thread, paid
from wakeline.events.codec import decode_event
from wakeline.events.reader import Reader

pytestmark = pytest.mark.slow


def test_a_renamed_parent_is_found_even_after_its_fork_was_cached(harness):
    parent = Thread().turn("a", 1).turn("b", 2)
    child = parent.fork(with_meta=False).turn("c", 4)
    folder = save(harness, "saved/child.jsonl", child.rows).parent
    time.sleep(0.06)  # A newer file is not cached.
    harness.cli("usage", "--root", folder)
    save(harness, "saved/parent.jsonl", parent.rows)
    total = harness.cli("usage", "--root", folder, "--json").json["total"]
    assert (total["requests"], total["usage"]["output"]) == (3, 7)


def test_a_parent_whose_id_is_no_uuid_is_found(harness):
    parent = Thread().turn("a", 1)
    parent.id = parent.rows[0]["payload"]["id"] = "first"
    for thread in (parent, parent.fork(with_meta=False).turn("b", 2)):
        thread.save(harness)
    assert paid(harness) == (2, 3)


def test_a_fork_that_copies_nothing_goes_on_from_its_sources_total(harness):
    parent = Thread().turn("a", 1).turn("b", 2)
    child = Thread(forked_from_id=parent.id)
    child.total = parent.total
    del child.turn("c", 4).rows[-2]["payload"]["info"]["last_token_usage"]
    for thread in (parent.turn("later", 8), child):
        thread.save(harness)
    assert paid(harness) == (4, 15)


def test_a_count_event_that_holds_no_object_is_reported(harness):
    thread = Thread().turn("a")
    thread.rows[-2]["payload"]["info"] = "x"
    thread.save(harness)
    done = harness.cli("usage", "--all", "--json", expect=1)
    assert "holds no counts" in done.stderr
    assert (done.json["total"]["requests"], done.json["total"]["cost_usd"]) == (1, None)


def chat(harness, **tokens):
    """The header has no `projectHash`."""
    reply = {"id": "a", "type": "gemini", "content": "A", "model": "gemini-2.5-flash"}
    rows = [{"sessionId": "g", "startTime": at(0)}, reply | {"tokens": tokens}]
    save(harness, ".gemini/tmp/p/chats/session-g.jsonl", rows)


def test_a_chat_needs_no_project_hash_and_a_null_cache_count_is_zero(harness):
    chat(harness, input=100, output=10, cached=None, thoughts=None)
    assert spent(harness) == (1, 100, 10)


def test_parquet_has_null_for_a_count_that_is_unknown(harness):
    parquet = pytest.importorskip("pyarrow.parquet")
    chat(harness, input=100, output="many")
    rows = [
        {"type": "session.start", "data": {"sessionId": "k", "startTime": at(0)}},
        {"type": "assistant.message", "data": {"content": "A", "outputTokens": 7}},
    ]
    save(harness, ".copilot/session-state/k/events.jsonl", rows)
    harness.cli("export", "--all", "--format", "parquet", "-o", "out", expect=1)
    table = parquet.read_table(harness.workspace / "out/requests.parquet").to_pylist()
    found = {r["session_id"]: (r["input_tokens"], r["output_tokens"], r["cost_usd"]) for r in table}
    assert found == {"g": (100, None, None), "k": (None, 7, None)}


def test_dsh_counts_may_be_loose_but_only_for_the_reader(harness):
    install(harness, "dsh-early-v0")
    (path,) = Path(harness.env["HOME"]).glob(".dsh/sessions/*/*/*.jsonl")
    content, original = path.read_bytes(), spent(harness)
    count = re.compile(rb'("(?:in|out)putTokens": ?)(\d+)')
    line = next(event.line for event in Reader(path) if event.type == "assistant/message")
    for written in (rb"\1\2.0", rb'\1"\2"'):
        path.write_bytes(count.sub(written, content))
        assert spent(harness) == original
        assert decode_event(count.sub(written, line)).flaw
    fork = harness.cli("fork", path, "--cwd", harness.workspace).stdout.strip()
    harness.log(fork).assert_clean_audit()
    path.write_bytes(count.sub(rb"\1null", content))
    total = harness.cli("usage", "--root", path.parents[2], "--json", expect=1).json["total"]
    assert (total["requests"], total["cost_usd"]) == (original[0], None)

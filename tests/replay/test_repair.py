import hashlib
import json
import os
import random
from contextlib import closing
from pathlib import Path

import pytest

import wakeline
from support.faults import FAULTS
from support.harness import Log, call
from support.logs import frame, frames_of, opening, save, stored, text_of, user
from wakeline.cli.views import sessions
from wakeline.events import jsontext
from wakeline.events.errors import WakelineError
from wakeline.events.reader import Reader
from wakeline.events.vocabulary import Route
from wakeline.events.writer import Writer
from wakeline.projections import catalog
from wakeline.replay import request_at
from wakeline.replay.audit import audit
from wakeline.replay.labels import describe
from wakeline.replay.repair import repair
from wakeline.replay.transcript import transcript
from wakeline.runtime.models.base import Request
from wakeline.runtime.models.openai import ChatCompletions
from wakeline.testing.dialects.chat import Chat
from wakeline.tools.registry import TOOLS

pytestmark = pytest.mark.slow


@pytest.fixture
def log(harness):
    counts = [call("bash", command=f"echo {word} >> out") for word in ("one", "two", "three")]
    return harness.play([[call("glob", pattern="*")] * 2, *counts, "The end."], prompt="The start.")


@pytest.mark.parametrize("fault", FAULTS)
def test_a_repaired_log_audits_clean_resumes_and_says_that_it_was_repaired(harness, log, fault):
    broken = FAULTS[fault](log.path)
    log.path.write_bytes(broken)
    plan = harness.cli("repair", log.id, "--json").json
    assert plan["problems"]
    assert log.path.read_bytes() == broken

    done = harness.cli("repair", log.id, "--apply", "--json").json
    assert Path(done["original"]).read_bytes() == broken
    (record,) = harness.log().data("plugin:wakeline/repair")
    assert record["originalSha256"] == hashlib.sha256(broken).hexdigest()
    assert record["lost"] == plan["lost"]
    assert "repaired" in harness.cli("audit").stdout
    assert "needs no repair" in harness.cli("repair", log.id, "--apply").stdout

    mock = harness.mock([{"when": "Again.", "replies": ["Fine."]}])
    harness.cli("resume", log.id, "Again.", "-m", "anthropic/m", cwd=harness.root)
    assert (mock.rejections, harness.cli("show", log.id, "--json").json["cwd"]) == (
        [],
        str(harness.workspace),
    )
    assert (harness.workspace / "out").read_text().split() == ["one", "two", "three"]


def test_both_sides_of_a_damaged_frame_are_kept_and_the_loss_is_named(harness, log):
    parts = frames_of(log.path)
    index = next(
        i for i, part in enumerate(parts) if b"echo two" in text_of(save(harness.root, part))
    )
    lost = [
        json.loads(line)["seq"] for line in text_of(save(harness.root, parts[index])).splitlines()
    ]
    parts[index] = parts[index][:-1] + bytes([parts[index][-1] ^ 1])
    log.path.write_bytes(b"".join(parts))
    assert "wakeline repair" in harness.cli("resume", "last", expect=1).stderr
    assert f"seqs {lost[0]} to {lost[-1]}" in harness.cli("repair", "last", "--apply").stdout
    text = text_of(log.path)
    assert all(part in text for part in (b"The start.", b"echo one", b"echo three", b"The end."))
    assert len(harness.log().messages("repair")) == 1
    assert (
        harness.log().data("plugin:wakeline/repair")[0]["oldHead"]
        == log.data("plugin:wakeline/seal")[0]["hash"]
    )


def test_an_approved_call_whose_start_may_be_lost_is_not_run_again(harness):
    harness.configure(gate_policies={"bash": "ask"})
    path = harness.play([call("bash", command="echo once >> out"), "Done."], expect=3).path
    harness.cli("approve", harness.cli("inbox", "--json").json[0]["id"])
    approved = path.read_bytes()
    harness.cli("resume", "last")
    path.write_bytes(approved.ljust(path.stat().st_size, b"\0"))
    harness.cli("repair", "last", "--apply")
    harness.cli("resume", "last")
    assert harness.log().results[0].code == "TOOL_OUTCOME_UNKNOWN"
    assert (harness.workspace / "out").read_text() == "once\n"


def test_repair_takes_the_lock(harness, log):
    with closing(Writer.reopen(log.path, lambda _: None)):
        log.path.write_bytes(FAULTS["zero-filled tail"](log.path))
        assert "busy" in harness.cli("repair", "last", "--apply", expect=2).stderr


def mutated(seeded, value):
    if seeded.random() < 0.25 or not (value and isinstance(value, dict | list)):
        return seeded.choice(
            [None, "", "x", 0, -1, 3, 2**70, 1.5, True, [], {}, [[0, 9]], "\ud83d"]
        )
    key = seeded.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if seeded.random() < 0.2:
        del value[key]
    else:
        value[key] = mutated(seeded, value[key])
    return value


def damaged(seeded, path):
    if seeded.random() < 0.3:
        data = bytearray(path.read_bytes())
        for _ in range(seeded.randint(1, 3)):
            at, size = seeded.randrange(len(data) + 1), seeded.choice([1, 9, 400])
            data[at : at + seeded.choice([0, size])] = seeded.choice(
                [b"", b"\0" * size, seeded.randbytes(size)]
            )
        return bytes(data)
    rows = [json.loads(line) for line in text_of(path).split(b"\n")[:-1]]
    for _ in range(seeded.randint(1, 5)):
        at, other = seeded.randrange(len(rows)), seeded.randrange(1, len(rows))
        match seeded.randrange(5):
            case 0:
                del rows[other : other + seeded.randint(1, 4)]
            case 1:
                rows.insert(other, rows.pop(max(at, 1)))
            case _:
                rows[at] = mutated(seeded, rows[at])
    return frame(rows[0]) + frame(*rows[1:])


def read_in_every_way(path):
    records = list(Reader(path))
    tree = catalog.tree_of(path)
    texts = [describe(record) for record in records if isinstance(record, wakeline.Event)]
    lines = [*sessions.details(tree), *sessions.table([tree.summary], 9)]
    jsontext.encode(
        [texts, lines, tree.summary, audit(tree.summary), list(transcript(tree, TOOLS))]
    )


def survives_arbitrary_damage(source, folder, rounds):
    seeds, repaired = [*range(int(os.environ.get("WAKELINE_FUZZ", rounds))), 447, 621], 0
    for seed in seeds:
        # Each log has a store to itself, because readers search a log's siblings for its children.
        session = folder / str(seed) / "project" / "session"
        path = save(session, damaged(random.Random(seed), source), name=source.name)
        read_in_every_way(path)
        before = catalog.summary_of(path)
        if before.format is None:  # Without a header that can be read, it is not a log.
            with pytest.raises(WakelineError, match="cannot be repaired"):
                repair(path, apply=True)
            continue
        is_broken = bool(audit(before).errors)
        plan = repair(path, apply=True)
        assert plan.remaining == [] and (plan.applied or not is_broken), seed
        if plan.applied:
            repaired += 1
            Log(Path(plan.path)).assert_clean_audit()
            messages = request_at.at(Path(plan.path), None).state.surface.messages
            body = ChatCompletions().body(Request(Route("a", "m"), "", (), messages))
            Chat().history(json.loads(body))  # raises if calls and results do not pair up
    assert repaired > len(seeds) / 2


def test_no_damage_makes_a_reader_raise_or_defeats_repair(harness, log):
    survives_arbitrary_damage(log.path, harness.root / "fuzz", 200)


@pytest.mark.parametrize(
    "sample", ["0.1.1rc1/compaction", "0.1.5rc1/compaction", "0.2.1rc2/errors"]
)
def test_nor_does_any_damage_to_a_log_of_dsh(tmp_path, sample, samples):
    survives_arbitrary_damage(samples(f"dsh/{sample}/**/*.zstd")[0], tmp_path, 60)


def test_one_wrong_seq_is_no_loss(harness):
    stored(harness, [*opening(), user("a", seq=400), user("b")])
    assert harness.cli("repair", "s1", "--apply", "--json").json["lost"] == []
    assert harness.log().messages("repair") == []


def test_repairing_an_old_copy_never_overwrites_the_log_and_a_link_is_followed(harness):
    old = stored(harness, opening(), version=3, tail=b"\0")
    new = stored(harness, [*opening(), user("Only here")], tail=b"\0")
    assert "old copy" in harness.cli("repair", old, "--apply", expect=2).stderr
    (harness.root / "link").symlink_to(new)
    harness.cli("repair", harness.root / "link", "--apply")
    harness.log().assert_message("user", "Only here")

from pathlib import Path

import pytest

from support.harness import call
from wakeline.events.reader import Reader
from wakeline.replay.rebuild import Rebuilder
from wakeline.replay.salvage import salvage

SCRIPT = [call("bash", command="echo ran >> count"), {"text": "Done.", "usage": {"input": 700}}]
LOGS = sorted((Path(__file__).parents[2] / "fixtures").glob("**/session*.jsonl.zstd"))


def test_a_fork_goes_on_from_a_prefix_with_any_model_and_leaves_its_source_alone(harness):
    source = harness.play(SCRIPT)
    before = {path: path.read_bytes() for path in source.path.parent.rglob("*") if path.is_file()}
    cut = source.events("assistant/message")[0]["seq"]
    made = harness.cli("fork", source.id, "--at", cut, "--json").json
    assert (made["status"], made["parent"], made["usage"]["input"]) == ("queued", None, 0)
    mock = harness.mock(
        {"when": "outcome is unknown", "replies": [{"text": "Other.", "usage": {"input": 40}}]}
    )
    assert (
        harness.cli("resume", made["id"], "-m", "anthropic/m", "--json").json["usage"]["input"]
        == 40
    )
    assert b"Done." not in mock.requests[0].body
    fork = harness.log(made["id"])
    fork.assert_clean_audit()
    fork.assert_event("fork", source=source.id, at_seq=cut)
    assert (harness.workspace / "count").read_text() == "ran\n"
    assert before == {
        path: path.read_bytes() for path in source.path.parent.rglob("*") if path.is_file()
    }
    assert "ends at" in harness.cli("fork", source.id, "--at", 999, expect=2).stderr


def test_inherited_questions_and_messages_are_only_history(harness):
    source = harness.play([call("read", file_path=".env")], expect=3)
    harness.cli("message", "last", "Queued words.")
    fork = harness.cli("fork", "last").stdout.strip()
    assert [question["session"] for question in harness.cli("inbox", "--json").json] == [source.id]
    mock = harness.mock({"when": "On.", "replies": ["Ok."]})
    harness.cli("resume", fork, "On.", "-m", "openai/m")
    assert b"Queued words." not in mock.requests[0].body


def test_a_fork_of_a_worktree_session_gets_a_worktree_of_its_own(harness):
    harness.git("init")
    harness.git("commit", "--allow-empty", "-m", "first")
    source = harness.play(["One.", call("write", file_path="a", content=""), "Two."], "--worktree")
    summary = harness.cli(
        "resume", harness.cli("fork", "last").stdout.strip(), "More.", "--json"
    ).json
    assert Path(summary["worktree"], "a").exists()
    assert not Path(source.summary.worktree, "a").exists()


@pytest.mark.parametrize(
    "sample", ["0.1.1rc1/compaction", "0.1.5rc1/compaction", "0.2.1rc2/killed"]
)
def test_a_fork_of_any_dsh_format_is_a_valid_v4_log_with_the_same_conversation(
    harness, sample, samples
):
    (source,) = samples(f"dsh/{sample}/**/*.zstd")
    made = harness.cli("fork", source, "--cwd", harness.workspace, "--json").json
    assert (made["format"], made["cwd"]) == ("dsh-v4", str(harness.workspace))
    harness.log().assert_clean_audit()
    parting = harness.cli("diff", source, made["id"], "--json", expect=None).json["parting"]
    assert parting is None or parting["a_seq"] is None
    mock = harness.mock({"when": "On.", "replies": ["Ok."]})
    harness.cli("resume", "last", "On.", "-m", "anthropic/m")
    assert mock.rejections == []


def test_diff_shows_where_sessions_part_and_how_they_differ(harness):
    look = call("bash", command="date +%T.%N | cut -c1-8; mktemp -u")
    a, same = (harness.play([look, "Done."]).id for _ in range(2))
    b = harness.play(
        [look, call("read", file_path="no"), {"text": "No.", "usage": {"input": 1234}}]
    )
    assert "the same" in harness.cli("diff", a, same).stdout
    parting = harness.cli("diff", a, b.id, "--json", expect=1).json["parting"]
    assert (parting["shared"], parting["b_seq"]) == (3, b.events("assistant/message")[1]["seq"])
    shown = harness.cli("diff", a, b.id, expect=1).stdout
    for part in ("-Done.", '+call read {"file_path":"no"}', "1 (1 failed)", "1,234"):
        assert part in shown


@pytest.mark.parametrize("path", LOGS, ids=lambda path: path.parent.name[-12:])
def test_copying_an_event_gives_what_repairing_it_would(path, monkeypatch):
    def rebuilt():
        salvage(Reader(path), rebuilder := Rebuilder())
        return [event.as_dict() for event in rebuilder.events], +rebuilder.changes

    monkeypatch.setattr("os.urandom", bytes)
    copied = rebuilt()
    monkeypatch.setattr(Rebuilder, "_copy", lambda *_: False)
    assert copied == rebuilt()

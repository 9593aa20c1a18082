import shutil

from support import transcripts as t

SAME = ("id", "parent", "status", "turns", "tool_calls", "usage", "tree_cost_usd", "answer")


def listed(harness, *flags):
    found = harness.cli("ls", "--json", *flags).json
    return {s["id"]: [s[key] for key in (*SAME, "updated_at")] for s in found}


def outcomes(harness, *arguments, **options):
    return [copy["outcome"] for copy in harness.cli("import", "--json", *arguments, **options).json]


def test_copies_outlive_their_originals(harness, samples):
    folder = shutil.copytree(samples("transcripts")[0], harness.root / "theirs")
    before = listed(harness, "--root", folder)
    assert outcomes(harness, folder) == ["imported"] * 9
    assert outcomes(harness, folder) == ["unchanged"] * 9
    for path in [folder, *folder.rglob("*")]:  # the samples may be read-only
        path.chmod(0o700)
    shutil.rmtree(folder)
    assert listed(harness) == before
    harness.cli("audit")


def test_dshs_logs_of_every_version(harness, samples):
    harness.cli("import", samples("dsh")[0], expect=None)
    assert len(harness.logs()) > 5 and {log.summary.format for log in harness.logs()} == {"dsh-v4"}
    harness.cli("audit")


def test_again_it_adds_what_is_new_and_nothing_is_counted_twice(harness):
    rows = t.conversation()
    t.at_home(harness, rows[:4])
    assert outcomes(harness, "--all") == ["imported"]
    t.at_home(harness, rows)
    assert [s[2] for s in listed(harness, "--all").values()] == ["completed"]
    assert outcomes(harness, "--all") == ["updated"]
    (log,) = harness.logs()
    assert [call.text for call in log.calls()] == ["A", "B", "C"] and log.summary.usage.output == 40
    t.at_home(harness, rows[:2])
    assert outcomes(harness, "--all") == ["unchanged"] and harness.log().status == "completed"


def test_a_copy_that_was_continued_is_never_replaced(harness):
    rows = [row | {"cwd": str(harness.workspace)} for row in t.conversation()]
    path = t.at_home(harness, rows)
    harness.cli("import", path)
    harness.cli(
        "resume",
        t.CLAUDE_ID,
        "Here.",
        "-m",
        harness.script({"when": "Here.", "replies": ["Ours."]}),
    )
    t.at_home(harness, [*rows, t.typed("There."), t.answer("m3", "Theirs.")])
    assert [outcomes(harness, path), outcomes(harness, path)] == [["imported"], ["unchanged"]]
    assert sorted(log.summary.answer for log in harness.logs()) == ["Ours.", "Theirs."]


def test_what_cannot_be_read_is_named_and_the_rest_goes_on(harness):
    t.saved(harness.workspace / "good.jsonl", t.conversation())
    harness.write("bad.jsonl", "words")
    assert outcomes(harness, harness.workspace, expect=1) == ["failed", "imported"]
    assert "does not exist" in harness.cli("import", "nowhere", expect=2).stderr

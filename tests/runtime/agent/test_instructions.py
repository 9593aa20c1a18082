import hashlib

import pytest

from support.harness import call


def changes(log):
    return [
        [(change["action"], change["path"]) for change in message["source"]["changes"]]
        for message in log.messages("agent-instructions")
    ]


def text(log):
    messages = log.messages("agent-instructions")
    return "".join(block["text"] for message in messages for block in message["content"])


def test_the_baseline_runs_from_the_user_down_to_the_cwd(harness):
    harness.git("init")
    (harness.home / "AGENTS.md").write_text("Mine.")
    (harness.root / "AGENTS.md").write_text("Above the repository.")
    names = ["AGENTS.md", "CLAUDE.md", "AGENTS.local.md", "CLAUDE.local.md", "a/b/CLAUDE.md"]
    for name in [*names, "a/b/c/AGENTS.md", "other/AGENTS.md"]:
        harness.write(name, f"Rule of {name}\n")
    log = harness.play(["Hi."], cwd=harness.workspace / "a/b")
    assert changes(log) == [[("set", name) for name in ["~/.wakeline/AGENTS.md", *names]]]
    source = log.messages("agent-instructions")[0]["source"]
    assert source["baseline"] is True
    assert source["changes"][0]["scope"] == "user-global\0AGENTS.md"
    assert source["changes"][-1]["scope"] == "a/b\0CLAUDE.md"
    assert source["changes"][1]["digest"] == hashlib.sha1(b"Rule of AGENTS.md\n").hexdigest()


def test_no_files_make_an_empty_baseline_that_is_not_sent(harness):
    mock = harness.mock(["Hi.", "Again."])
    harness.cli("run", "Go.", "-m", "openai/m")
    harness.cli("resume", "last", "More.")
    assert changes(harness.log()) == [[]]
    assert all(message["content"] for message in mock.requests[1].json["messages"])


def test_a_deeper_file_loads_on_first_touch_and_its_changes_follow(harness):
    harness.write("lib/AGENTS.md", "One.")
    harness.write("lib/x/a.py")
    read = call("read", file_path="lib/x/a.py")
    change = call("write", file_path="lib/AGENTS.md", content="Two.")
    log = harness.play([read, read, change, call("bash", command="rm lib/AGENTS.md"), "Done."])
    assert changes(log) == [[], *([(a, "lib/AGENTS.md")] for a in ("set", "replace", "remove"))]


def test_changes_between_runs_show_on_resume(harness):
    for name in ("AGENTS.md", "CLAUDE.md", "lib/AGENTS.md"):
        harness.write(name, name)
    harness.play([call("read", file_path="lib/AGENTS.md"), "One.", "Two."])
    harness.write("lib/AGENTS.md", "New.")
    (harness.workspace / "CLAUDE.md").unlink()
    summary = harness.cli("resume", "last", "More.", "--json").json
    assert changes(harness.log())[-1] == [("remove", "CLAUDE.md"), ("replace", "lib/AGENTS.md")]
    assert summary["instructions"] == ["AGENTS.md", "lib/AGENTS.md"]


def test_identical_siblings_load_once_until_they_differ(harness):
    harness.write("AGENTS.md", "Same.\n")
    harness.write("CLAUDE.md", "Same.\r\n\r\n")
    log = harness.play([call("write", file_path="CLAUDE.md", content="Other."), "Done."])
    assert changes(log) == [[("set", "AGENTS.md")], [("set", "CLAUDE.md")]]


def test_all_files_share_64_kib_and_a_huge_one_does_not_crowd_out_the_rest(harness):
    harness.write("AGENTS.md", "\u00e9" * 100_000)
    harness.write("CLAUDE.md", "Small rule.")
    harness.write("lib/AGENTS.md", "z" * 5000)
    log = harness.play([call("read", file_path="lib/AGENTS.md"), call("glob", pattern="*"), "Hi."])
    assert 60_000 < len(text(log).encode()) <= 65_536
    assert "Small rule." in text(log)
    assert "Cut short" in text(log)
    assert text(log).count("lib/AGENTS.md also applies") == 1
    assert changes(log)[1:] == [[]]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(harness, encoding):
    harness.write("AGENTS.md", "Caf\u00e9\r\nrule".encode(encoding))
    assert ">\nCaf\u00e9\nrule\n<" in text(harness.play(["Hi."]))


def test_a_link_to_a_secret_is_not_followed(harness):
    (harness.root / "id_rsa").write_text("PRIVATE")
    (harness.root / "shared.md").write_text("Shared.")
    (harness.workspace / "AGENTS.md").symlink_to(harness.root / "id_rsa")
    (harness.workspace / "AGENTS.local.md").symlink_to(harness.write(".git/config", "token"))
    (harness.workspace / "CLAUDE.md").symlink_to(harness.root / "shared.md")
    assert changes(harness.play(["Hi."])) == [[("set", "CLAUDE.md")]]

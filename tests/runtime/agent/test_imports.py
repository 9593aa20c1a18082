"""`@path` imports in instruction files."""

import pytest

from support.harness import call, rule
from support.library import save, told
from wakeline.runtime.agent.instructions import InstructionLoader
from wakeline.runtime.setup.settings import Setup


def run(harness, *replies, **options):
    ran = harness.cli(
        "run", "Go.", "-m", harness.script([rule("Go.", *replies, "Done.")]), **options
    )
    return ran, harness.log()


def test_imports_follow_their_importer_once_and_four_hops_deep(harness):
    harness.write("AGENTS.md", "Shared.")
    text = "@AGENTS.md, see @docs/1.md. Not `@no.md`, me@no.md or @missing.md\n```\n@no.md\n```"
    harness.write("CLAUDE.md", text)
    harness.write("no.md", "Never.")
    harness.write("docs/AGENTS.md", "Not touched.")
    for number in range(1, 6):
        harness.write(f"docs/{number}.md", f"Hop {number}: @{number + 1}.md @../CLAUDE.md")
    ran, log = run(harness, call("glob", pattern="none"))
    expected = ["AGENTS.md", "CLAUDE.md", *(f"docs/{number}.md" for number in range(1, 5))]
    assert list(log.summary.instructions) == expected and len(told(log, "agent-instructions")) == 1
    assert ran.stderr.count("over 4 imports deep") == 1
    report = harness.cli("sightline", "--session", log.id, "--json").json
    surfaces = report["surfaces"]
    assert [source["displayPath"] for source in surfaces["session"]["sources"]] == expected
    assert not surfaces["session"]["diagnostics"]


def test_an_import_is_kept_in_step_with_the_disk(harness):
    harness.write("CLAUDE.md", "@a.md @b.md")
    harness.write("a.md", "First.")
    lines = ["echo Second. > a.md", "echo New. > b.md", "rm a.md"]
    _, log = run(harness, *(call("bash", command=line) for line in lines))
    _, changed, added, removed = told(log, "agent-instructions")
    assert "Second." in changed and "New." in added and "a.md no longer applies" in removed


@pytest.mark.slow
def test_a_live_rerun_follows_imports_only_if_the_recorded_release_did(harness, monkeypatch):
    harness.write("CLAUDE.md", "@a.md")
    harness.write("a.md", "First.")
    _, today = run(harness)
    with monkeypatch.context() as as_in_0_1_0:
        as_in_0_1_0.setattr(InstructionLoader, "follow_imports", lambda *_: None)
        as_in_0_1_0.setattr(Setup, "built_ins", None)
        _, old = run(harness)
    assert "First." not in str(old.events())
    today.assert_rerun(workspace=harness.workspace)
    harness.write("a.md", "Second.")
    old.assert_rerun(workspace=harness.workspace)
    with pytest.raises(AssertionError, match=r"\+Second"):
        today.assert_rerun(workspace=harness.workspace)


def test_a_project_imports_nothing_protected_hidden_or_outside(harness):
    harness.configure(hidden_paths=["hidden.md"])
    harness.role("coder", extends="coder", permissions={"protected": ["vault/"]})
    outside = save(harness, "~/notes.md", "PRIVATE")
    for name in (".env", "hidden.md", "vault/a.md"):
        harness.write(name, "PRIVATE")
    (harness.workspace / "out.md").symlink_to(outside)
    (harness.workspace / "in.md").symlink_to(".env")
    (harness.workspace / "up").symlink_to(outside.parent)
    names = [".env", "hidden.md", "vault/a.md", "out.md", "in.md", "up/notes.md", "~/notes.md"]
    names += ["../home/notes.md", str(outside)]
    harness.write("CLAUDE.md", "\n".join(f"@{name}" for name in names))
    ran, log = run(harness)
    assert "PRIVATE" not in str(log.events())
    assert all(f"skipped the import of {name} in" in ran.stderr for name in names)


def test_the_users_file_imports_from_anywhere_but_no_login(harness):
    for name in ("~/.aws/credentials", "~/.claude/.credentials.json", "~/other.md"):
        save(harness, name, "PRIVATE")
    save(harness, "~/.claude/CLAUDE.md", "Mine. @.credentials.json")
    inside = harness.write("notes.md", "The project's. @~/other.md")
    save(harness, "~/.wakeline/AGENTS.md", f"@~/.claude/CLAUDE.md @~/.aws/credentials @{inside}")
    _, log = run(harness)
    (text,) = told(log, "agent-instructions")
    assert "Mine." in text and "The project's." in text and "PRIVATE" not in text
    assert "~/.claude/CLAUDE.md" in harness.cli("sightline", "--session", log.id).stdout


def test_an_import_is_masked_and_never_of_gits_own_files(harness):
    harness.write(".env", "DB_PASSWORD=correct-horse-battery\n")
    harness.write("notes.txt", "Log in with correct-horse-battery.")
    harness.write("sub/.git/config", "a token")
    harness.write("CLAUDE.md", "@notes.txt @sub/.git/config")
    (text,) = told(run(harness)[1], "agent-instructions")
    assert "Log in with" in text and "horse" not in text and "a token" not in text

import shutil
import subprocess
import sys

import pytest

from support.harness import call, needs_sandbox, rule
from support.library import catalogs, command, save, skill, told, tools
from support.snapshots import project


def test_skills_are_found_in_six_places_and_need_no_trust(harness):
    places = [".wakeline", ".agents", ".claude", "~/.wakeline", "~/.agents", "~/.claude"]
    for number, place in enumerate(places):
        skill(harness, f"s{number}", place, body=f"Body {number} in ${{CLAUDE_SKILL_DIR}}")
    skill(harness, "s2", "~/.claude", front="description: The user's.\n")
    skill(harness, "manual", front="disable-model-invocation: true\n")
    log = harness.play([call("skill", name="s4"), call("skill", name="manual"), "Done."])
    assert catalogs(log) == [{f"s{number}": "Greets." for number in range(6)}]
    assert "Body" not in told(log, "skill-catalog")[0]
    loaded, refused = log.results
    assert loaded.text.endswith(f"Body 4 in {harness.home.parent}/.agents/skills/s4")
    assert "no skill `manual`" in refused.text
    harness.cli("rerun", log.id)


@pytest.mark.slow
def test_the_tool_and_the_catalog_follow_the_disk(harness):
    script = [rule("Go.", "Done.")]
    log = harness.play(script)
    assert "skill" not in tools(log) and not catalogs(log)
    path = skill(harness, "greet")
    for _ in range(2):
        harness.cli("resume", log.id, "Go.")
    log = harness.log()
    assert "skill" in tools(log) and catalogs(log) == [{"greet": "Greets."}]
    shutil.rmtree(path.parent)
    harness.cli("resume", log.id, "Go.")
    log = harness.log()
    assert "skill" not in tools(log) and log.messages("skill-catalog")[1]["source"]["update"]
    harness.cli("rerun", log.id)


@pytest.mark.slow
def test_a_worktree_has_the_skills_that_git_does_not_track(harness):
    project(harness)
    notes = skill(harness, "greet").with_name("notes.md")
    notes.write_text("beside")
    calls = [call("skill", name="greet"), call("read", file_path=str(notes))]
    loaded, read = harness.play([*calls, "Done."], "--worktree", "--gate", "deny").results
    assert "Say hello." in loaded.text and "beside" in read.text


def test_a_role_that_cannot_read_has_no_skills(harness):
    skill(harness, "greet")
    harness.role("writer", tools=["write"])
    log = harness.play(["Done."], "--role", "writer")
    assert "skill" not in tools(log) and not catalogs(log)


@pytest.mark.slow
def test_the_catalog_survives_compaction(harness):
    skill(harness, "greet")
    harness.configure(compact_at_tokens=9000)
    harness.write("big.txt", "word word word\n" * 500)
    log = harness.play([rule("Go.", call("read", file_path="big.txt"), "Done.")])
    for _ in range(2):
        harness.cli("resume", log.id, "Go.")
    log = harness.log()
    assert log.events("compaction/summary") and "skill" in tools(log)
    messages = harness.cli("replay", log.id, "--at", log.events()[-1]["seq"], "--json").json
    assert len(catalogs(log)) > 1
    assert [m["source"]["kind"] for m in messages["messages"]].count("skill-catalog") == 1


@pytest.mark.parametrize("place", ["~/.wakeline", "~/.claude"])
def test_the_files_beside_a_home_skill_are_readable_and_no_others(harness, place):
    folder = skill(harness, "greet", place).parent
    (folder / "notes.md").write_text("beside")
    (folder / ".env").write_text("KEY=1")
    (folder / "link").symlink_to(other := save(harness, f"{place}/other.txt", "private"))
    reads = [call("read", file_path=str(folder / name)) for name in ("notes.md", ".env", "link")]
    calls = [*reads, call("read", file_path=str(other))]
    calls += [call("grep", pattern="beside", path=str(folder))]
    calls += [call("write", file_path=str(folder / "new"), content="")]
    log = harness.play([*calls, "Done."], "--gate", "deny")
    refused = [result.text.startswith("Refused") for result in log.results]
    assert refused == [False, True, True, True, False, True]
    assert "beside" in log.results[0].text and "notes.md" in log.results[4].text


@needs_sandbox
@pytest.mark.parametrize("place", ["~/.wakeline", "~/.claude"])
@pytest.mark.slow
def test_a_sandboxed_command_runs_a_home_skills_script(harness, place):
    folder = skill(harness, "greet", place).parent
    (folder / "run.sh").write_text("echo scripted")
    other = save(harness, f"{place}/other.txt", "private")
    line = f"sh {folder}/run.sh; cat {other}; touch {folder}/new"
    (result,) = harness.play([call("bash", command=line), "Done."]).results
    assert "scripted" in result.text and "private" not in result.text
    assert not (folder / "new").exists()


def test_a_projects_links_out_of_the_workspace_are_skipped(harness):
    outside = skill(harness, "theirs", "~/elsewhere", body="outside text")
    skill(harness, "good")
    harness.write(".env", "KEY=inside-secret")
    (harness.workspace / ".claude/skills/folder").symlink_to(outside.parent)
    commands = command(harness, "fine", "Fine.").parent
    (commands / "file.md").symlink_to(outside)
    (commands / "env.md").symlink_to("../../.env")
    (commands / "tree").symlink_to(outside.parent)
    ran = harness.cli("run", "/env", "-m", harness.script(["Done."]))
    assert ran.stderr.count("leads outside the workspace") == 3
    assert "env.md: it is protected" in ran.stderr
    assert list(catalogs(harness.log())[0]) == ["good"] and not told(harness.log())


def test_a_malformed_file_is_named_once_and_skipped(harness):
    causes = {
        "no closing `---`": "---\nname: a\nText",
        "line 3": "---\nname: a\nmetadata: a: b\n---\nText",
        "not a list of `key: value`": "---\njust words\n---\nText",
        "not UTF-8": "caf\xe9".encode("latin-1"),
        "over the limit of 256 KiB": "x" * 300_000,
        "must be true or false": "---\nuser-invocable: maybe\n---\nText",
        "has no text": "---\nname: a\n---\n",
    }
    paths = [
        harness.write(f".agents/skills/s{n}/SKILL.md", t) for n, t in enumerate(causes.values())
    ]
    skill(harness, "good")
    ran = harness.cli("run", "Go.", "-m", harness.script([call("skill", name="good"), "Done."]))
    examined = harness.cli("doctor", "--json", expect=None).stdout
    for path, cause in zip(paths, causes, strict=True):
        (line,) = (line for line in ran.stderr.splitlines() if str(path) in line)
        assert cause in line and str(path) in examined
    assert catalogs(harness.log()) == [{"good": "Greets."}]


@pytest.mark.parametrize(("encoding", "end"), [("utf-8-sig", "\r\n"), ("utf-16", "  \n")])
def test_files_are_read_as_people_write_them(harness, encoding, end):
    files = {
        "colon": "\n---\ndescription: Use when: café\n  or: tea\nlicense: MIT\n---\nText",
        "bare": "# Title\n\nThe first\nparagraph.\n\nMore.",
        "titled": "---\nname:\u00a0A Title\ndescription: >\n  Folded\n  text.\n---\nText",
    }
    for name, text in files.items():
        harness.write(f".claude/skills/{name}/SKILL.md", text.replace("\n", end).encode(encoding))
    assert catalogs(harness.play(["Done."])) == [
        {
            "bare": "The first paragraph.",
            "colon": "Use when: café or: tea",
            "titled": "Folded text.",
        }
    ]


@pytest.mark.slow
def test_a_session_without_such_files_imports_no_parser_for_them(harness):
    harness.write("AGENTS.md", "Write to me@example.com.")
    argv = [sys.executable, "-X", "importtime", "-P", "-m", "wakeline", "run", "Go."]
    argv += ["-m", harness.script(["Done."])]
    ran = subprocess.run(argv, cwd=harness.workspace, env=harness.env, capture_output=True)
    assert ran.returncode == 0 and b"library.library" in ran.stderr
    assert b"library.document" not in ran.stderr and b"markdown_it" not in ran.stderr

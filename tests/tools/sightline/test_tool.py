import asyncio
import builtins
import os
from pathlib import PurePosixPath
from types import SimpleNamespace

import pytest

from support import transcripts as t
from support.harness import call
from support.logs import opening, stored
from wakeline.events.messages import InstructionChange
from wakeline.projections.instructions import Provenance
from wakeline.tools.contract import Nothing, ToolError
from wakeline.tools.sightline.resolver import Cancelled
from wakeline.tools.sightline.survey import survey
from wakeline.tools.sightline.tool import SIGHTLINE


@pytest.fixture
def repo(harness):
    harness.git("init")
    harness.write("AGENTS.md", "Use tabs.\n")
    return harness


def loaded(surface):
    return [source["displayPath"] for source in surface["sources"]]


def codes(surface):
    return [diagnostic["code"] for diagnostic in surface["diagnostics"]]


def test_through_the_loop_the_gate_and_the_log(repo):
    repo.write("CLAUDE.md", "Use spaces.\n")
    repo.write("lib/AGENTS.md", "Deep.\n")
    repo.write("../home/.codex/AGENTS.md", "Mine.\n")
    script = [call("read", file_path="lib/AGENTS.md"), call("sightline"), "Seen."]
    log = repo.play(script, "--gate", "deny")
    result, report = log.results[1], log.results[1].value
    assert list(report) == ["schemaVersion", "repositoryRoot", "cwd", "surfaces", "rows"]
    assert {
        row["displayPath"]: [p[0] for p in row["presence"].values()] for row in report["rows"]
    } == {
        "~/.codex/AGENTS.md": [*"apaa"],
        "AGENTS.md": [*"ppap"],
        "CLAUDE.md": [*"papa"],
        "lib/AGENTS.md": [*"paaa"],
    }
    assert "wakeline (Observed)  Codex (Predicted)" in result.text and "Use " not in str(report)
    assert "Claude Code: AGENTS.md is hidden by CLAUDE.md" in result.text
    assert repo.cli("sightline", "--session", "last", "--json").json == report
    assert "Codex (Predicted)" in repo.cli("replay", "last").stdout


def test_the_observed_column_follows_the_log_and_not_the_disk(repo):
    repo.write("CLAUDE.md", "More.\n")
    repo.play(["Hi."])
    repo.write("AGENTS.md", "Changed.\n")
    (repo.workspace / "CLAUDE.md").unlink()

    def column():
        return repo.cli("sightline", "--session", "last", "--json").json["surfaces"]["session"]

    assert loaded(column()) == ["AGENTS.md", "CLAUDE.md"] and codes(column()) == [
        "changed",
        "removed",
    ]
    repo.cli("resume", "last", "Again.", "-m", repo.script({"when": "Again.", "replies": ["Yes."]}))
    assert loaded(column()) == ["AGENTS.md"] and codes(column()) == []


def test_dshs_sessions(harness, samples):
    for path in samples("dsh/*/instructions/sessions/*/*/*.zstd"):
        report = harness.cli("sightline", "--session", path, "--json").json
        column = report["surfaces"]["session"]
        assert (column["name"], column["evidence"]) == ("dsh", "observed")
        assert loaded(column) == harness.log(str(path)).summary.instructions
        assert column["sources"][1]["path"] == "/home/dev/demo/AGENTS.md"


def test_a_claude_transcript_makes_claudes_column_observed(repo):
    files = [{"path": f"{repo.workspace}/OLD.md", "content": "x"}]
    rows = [
        t.typed("Go."),
        t.claude("attachment", attachment={"type": "instructions", "files": files}),
    ]
    path = t.saved(repo.root / "t.jsonl", rows)
    surfaces = repo.cli("sightline", ".", "--session", path, "--json").json["surfaces"]
    assert "session" not in surfaces and surfaces["claude-code"]["evidence"] == "observed"
    assert loaded(surfaces["claude-code"]) == ["OLD.md"]


def test_what_is_not_known_is_never_absent(repo):
    stored(repo, opening())
    repo.write("opencode.json", "{private words")
    ran = repo.cli("sightline", "--session", "s1", "--json", "--check", expect=1)
    (row,) = ran.json["rows"]
    assert list(row["presence"].values()) == ["unknown", "present", "present", "unknown"]
    assert (
        codes(ran.json["surfaces"]["session"]) == ["no-provenance"] and "private" not in ran.stdout
    )


@pytest.mark.parametrize(
    ("files", "flags", "code"),
    [
        ({}, [], 0),
        ({"CLAUDE.md": "<!-- One source. -->\r\n@AGENTS.md\r\n"}, [], 0),
        ({"CLAUDE.md": "\ufeffUse tabs.\r\n"}, [], 0),
        ({"CLAUDE.md": None}, [], 0),
        ({"../home/.claude/CLAUDE.md": "Mine."}, [], 0),
        ({"CLAUDE.md": "@AGENTS.md\nAnd more."}, [], 1),
        ({"CLAUDE.md": "Other."}, [], 1),
        ({"CLAUDE.md": "Other."}, ["--agents", "codex,opencode"], 0),
        ({"AGENTS.md": "Long. " * 6000}, ["--agents", "codex"], 1),
        ({}, ["--agents", "cursor"], 2),
        ({}, ["--agents", "session"], 2),
    ],
)
def test_check_compares_content(repo, files, flags, code):
    for name, text in files.items():
        repo.write(name, text) if text else (repo.workspace / name).symlink_to("AGENTS.md")
    assert ("error: " in repo.cli("sightline", "--check", *flags, expect=code).stderr) == bool(code)


def test_deferred_rules_and_dropped_imports_are_explained(repo):
    repo.write(".claude/rules/a.md", "---\npaths: src/**\n---\nLater.")
    repo.write("sub/CLAUDE.md", "@../AGENTS.md")
    column = repo.cli("sightline", "sub", "--json").json["surfaces"]["claude-code"]
    assert codes(column) == ["deferred", "dropped-import", "hidden"]


class Memory:
    def __init__(self, files):
        self.files = {PurePosixPath(name): text for name, text in files.items()}

    def resolve(self, path):
        return path

    def stat(self, path):
        return "file" if path in self.files else "directory" if self.list(path) else None

    def read_text(self, path):
        if self.files[path] is None:
            raise PermissionError(13, "Permission denied", str(path))
        return self.files[path]

    def list(self, path):
        return [*{f.relative_to(path).parts[0] for f in self.files if path in f.parents}]


FILES = {
    "/r/.git/HEAD": "",
    "/r/AGENTS.md": "A",
    "/r/AGENTS.override.md": None,
    "/r/.claude/rules/x.md": "X",
}
SESSION = Provenance(
    "wakeline", "dsh-v4", "/r", None, (InstructionChange("set", ".\0AGENTS.md", "AGENTS.md"),)
)


def run_tool(session):
    context = SimpleNamespace(provenance=lambda: session, read_only=Memory(FILES))
    return asyncio.run(SIGHTLINE.run(Nothing(), context))


def test_on_files_in_memory_the_disk_is_untouched(monkeypatch):
    run_tool(SESSION)  # for its imports
    with monkeypatch.context() as patch:
        for name in ("stat", "lstat", "open", "listdir", "scandir", "readlink"):
            patch.delattr(os, name)
        patch.delattr(builtins, "open")
        report = run_tool(SESSION)
    assert [(row.path, *row.presence.values()) for row in report.rows] == [
        ("/r/AGENTS.md", "present", "unknown", "present", "present"),
        ("/r/.claude/rules/x.md", "absent", "unknown", "present", "absent"),
    ]


def test_it_fails_closed():
    for session in (None, SESSION._replace(cwd=None)):
        with pytest.raises(ToolError):
            run_tool(session)
    with pytest.raises(Cancelled):
        survey("/r", {}, files=Memory(FILES), is_cancelled=lambda: True)

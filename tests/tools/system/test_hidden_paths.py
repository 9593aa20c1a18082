"""What an entry of `hidden_paths` matches, and what the user is told about it."""

import pytest

from support.harness import call
from wakeline.tools.system.hidden import HiddenPaths


def warnings(harness):
    checks = harness.cli("doctor", "--json", expect=None).json["checks"]
    return [check["message"] for check in checks if check["name"] == "hidden_paths"]


@pytest.mark.parametrize(
    ("entry", "hidden"),
    [
        ("*.sqlite", ["a.sqlite", ".cache/a.sqlite", "api/data/a.sqlite"]),
        ("*.{sqlite,db}", ["a.sqlite", ".cache/a.sqlite", "api/data/a.sqlite"]),
        ("./*.sqlite", ["a.sqlite"]),
        ("data", ["api/data/a.sqlite"]),
        ("data/", ["api/data/a.sqlite"]),
        ("[id].txt", ["api/[id].txt"]),
        ("project", []),
    ],
)
def test_a_name_without_a_slash_matches_at_any_depth(tmp_path, entry, hidden):
    root = tmp_path / "project"
    names = ["a.sqlite", ".cache/a.sqlite", "api/data/a.sqlite", "api/[id].txt"]
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    paths = HiddenPaths([entry], [root])
    assert [name for name in names if paths.covers(f"{root}/{name}")] == hidden
    mounted = paths.existing()
    assert [name for name in names if any(map((root / name).is_relative_to, mounted))] == hidden


def test_a_file_that_appears_later_is_found(tmp_path):
    (tmp_path / "api").mkdir()
    paths = HiddenPaths(["*.sqlite"], [tmp_path])
    assert paths.existing() == []
    (tmp_path / "api/a.sqlite").touch()
    assert paths.existing() == [tmp_path / "api/a.sqlite"]


def test_doctor_names_the_entries_that_match_nothing(harness):
    harness.configure(hidden_paths=["secrts", "/secrets", "secrets", "*.txt"])
    harness.write("secrets/a.txt", "hush")
    typo, absolute = warnings(harness)
    assert "`secrts`" in typo and "`/secrets`" in absolute and "`./secrets`" in absolute


def test_hiding_what_git_tracks_gets_a_warning(harness):
    harness.configure(hidden_paths=["vault", "*.sqlite"])
    harness.write("api/vault/a.txt", "hush")
    harness.git("init")
    harness.git("add", ".")
    harness.write("a.sqlite", "hush")
    (warning,) = warnings(harness)
    assert "api/vault" in warning and "git commit -a" in warning and "sqlite" not in warning
    assert warning in harness.cli("run", "Go.", "-m", harness.script(["Done."])).stderr


def test_a_hidden_instruction_file_is_not_loaded(harness):
    harness.configure(hidden_paths=["CLAUDE.local.md", "notes"])
    for name in ("CLAUDE.local.md", "api/CLAUDE.local.md", "notes/a.md"):
        harness.write(name, f"hush {name}")
    harness.write("api/AGENTS.md", "Use tabs.")
    (harness.workspace / "AGENTS.md").symlink_to("notes/a.md")
    events = str(harness.play([call("read", file_path="api/AGENTS.md"), "Done."]).events())
    assert "hush" not in events and '<instructions file="api/AGENTS.md">' in events

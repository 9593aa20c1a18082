"""`changes` and `blame`, and the snapshots in the other views of a log."""

import subprocess

import pytest

from support.snapshots import (
    bash,
    edit,
    project,
    replace,
    turn,
    write,
)


def test_changes_is_a_patch_with_counts(harness):
    project(harness, {"gone": "a\nb\n"})
    turn(
        harness, bash("sed -i 's/line 2$/two/' app.txt; rm gone; printf '\\0' > bin"), write("new")
    )
    files = harness.cli("changes", "--json").json["files"]
    assert [(f["path"], f["status"], f["added"], f["removed"], f["certain"]) for f in files] == [
        ("app.txt", "modified", 1, 1, False),
        ("bin", "added", 0, 0, False),
        ("gone", "deleted", 0, 2, False),
        ("new", "added", 1, 0, True),
    ]
    assert harness.cli("changes", "--stat").stdout.endswith("4 files changed, +2 -3\n")
    patch = harness.cli("changes").stdout.encode()
    command = ["git", "apply", "--reverse", "--exclude=bin"]
    subprocess.run(command, input=patch, cwd=harness.workspace, env=harness.env, check=True)
    assert harness.git("status", "--short") == "?? bin"
    assert "there is no turn 2" in harness.cli("changes", "--turn", 2, expect=2).stderr


def test_changes_that_overlap_the_users_are_shown_apart(harness):
    turn(harness, write("f", "one\n"))
    harness.write("f", "user\n")
    turn(harness, bash("echo two >> f"), prompt="More.")
    rows = harness.cli("changes").stdout.splitlines()
    assert [row for row in rows if row[0] in "+-" and row[1] not in "+-"] == ["+one", "+two"]


VIEWS = [("changes",), ("changes", "--json"), ("replay", "here", "--full")] + [
    ("export", "here", "--format", name) for name in ("markdown", "html")
]


def test_every_view_has_a_commands_diff_and_only_names_a_secret_file(harness):
    secret = {".env": "A=plainwords\n", "prod.env": "B=plainwords\n", "x/hidden": "plainwords"}
    project(harness, secret | {"a[1]": "x", "tidy.sh": "rm .env prod.env x/hidden a*1*"})
    harness.configure(hidden_paths=["x"], sandbox="danger-full-access")
    swap = "mkdir 'a[1]'; echo plain'words' > 'a[1]'/.e'n'v.local"
    harness.write("swap.sh", swap)
    log = turn(harness, bash("sh tidy.sh; sh swap.sh; seq 41 42 >> app.txt"))
    for view in VIEWS:
        shown = harness.cli(*view).stdout
        assert "+42" in shown and "prod.env was deleted" in shown and "plainwords" not in shown
    assert "app.txt" in harness.cli("show", "here").stdout
    assert (
        "app.txt"
        in next(f for f in harness.cli("audit", log.id, "--json").json["findings"])["message"]
    )


def test_an_export_masks_a_secret_that_is_only_in_a_diff(harness):
    body = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj"
    key = f"-----BEGIN PRIVATE KEY-----\n{body}\n{body[::-1]}\n-----END PRIVATE KEY-----\n"
    harness.write("settings.txt", f"password = Zq8x7Lm2Vw9k\n{key}")
    turn(harness, bash("rm settings.txt"))
    assert body in harness.cli("replay", "here").stdout
    shown = harness.cli("export", "here", "--format", "markdown").stdout
    assert "-password = " in shown
    assert not any(secret in shown for secret in ("Zq8x7Lm2Vw9k", body, body[::-1]))


def authors(harness, name="app.txt"):
    lines = harness.cli("blame", name, "--json").json["lines"]
    return {line["text"]: line["session"] for line in lines if line["session"]}


def test_blame_follows_lines_across_sessions_edits_commits_and_renames(harness):
    project(harness)
    first = turn(harness, edit("app.txt", "line 2\n", "first\nboth\nretyped\n"), prompt="Add it.")
    harness.git("commit", "-am", "Keep")
    replace(harness, "app.txt", "line 1\n", "user\nuser\n")
    second = turn(
        harness, bash("sed -i s/both/second/ app.txt"), bash("mv app.txt b.txt"), new=True
    )
    harness.git("add", ".")
    harness.git("commit", "-m", "Rename")
    harness.git("mv", "b.txt", "c.txt")
    harness.git("commit", "-m", "Rename again")
    replace(harness, "c.txt", "retyped", "by the user")
    assert authors(harness, "c.txt") == {"first": first.id, "second": second.id}
    lines = harness.cli("blame", "c.txt", "--json").json["lines"]
    assert (lines[0]["session"], lines[0]["seq"], len(lines)) == (None, None, 33)
    wanted = {"line": 3, "seq": first.events("tool/call")[0]["seq"], "step": 1, "prompt": "Add it."}
    assert wanted.items() <= lines[2].items() and lines[2]["model"].startswith("script/")
    assert "> Add it." in harness.cli("blame", "c.txt").stdout


@pytest.mark.writable_root
def test_blame_sees_work_from_worktrees_and_through_undo(harness):
    project(harness)
    apart = turn(harness, edit("app.txt", "line 2\n", "apart\n"), flags=["--worktree"])
    direct = turn(harness, edit("app.txt", "line 20\n", "direct\n"), new=True)
    assert authors(harness) == {"direct": direct.id}
    harness.cli("merge", apart.id)
    harness.cli("undo", direct.id)
    assert authors(harness) == {"apart": apart.id}
    harness.cli("redo", direct.id)
    assert authors(harness) == {"apart": apart.id, "direct": direct.id}
    assert authors(harness, f"{apart.summary.worktree}/app.txt") == {"apart": apart.id}


def test_blame_does_not_credit_a_command_that_only_brought_lines_back(harness):
    harness.env["GIT_COMMITTER_DATE"] = "2020-01-01T00:00:00"
    project(harness).git("checkout", "-b", "other")
    replace(harness, "app.txt", "line 9\n", "on the branch\n")
    harness.git("commit", "-am", "Mine")
    harness.git("checkout", "main")
    harness.git("config", "user.name", "a")
    harness.git("config", "user.email", "a@example.invalid")
    replace(harness, "app.txt", "line 20\n", "uncommitted\n")
    commands = ["git stash", "git checkout other", "rm app.txt", "git checkout app.txt"]
    log = turn(harness, *map(bash, [*commands, "git stash pop", "echo agent >> app.txt"]))
    harness.git("mv", "app.txt", "renamed.txt")
    found = authors(harness, "renamed.txt")
    assert found["agent"] == log.id and not {"on the branch", "line 1"} & found.keys()


def test_blame_says_what_it_cannot_read(harness):
    assert "binary" in harness.cli("blame", harness.write("b", b"\0"), expect=2).stderr
    assert "does not exist" in harness.cli("blame", "missing", expect=2).stderr
    assert harness.cli("blame", harness.write("empty"), "--json").json["lines"] == []

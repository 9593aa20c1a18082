from support import subagents
from support.workflows import repository


def run(harness, *flags, script=("Done.",), **options):
    model = harness.script(script)
    return harness.cli("run", "Go.", "-m", model, "--json", *flags, **options).json["id"]


def here(harness, **options):
    return harness.cli("show", "here", "--json", **options).json["id"]


def test_here_is_the_newest_root_session_of_this_workspace(harness):
    subagents.configure(repository(harness))
    inner, other = harness.write("src/a").parent, harness.root / "other"
    other.mkdir()
    assert "has no session yet" in harness.cli("show", "here", expect=2).stderr
    first = run(harness, cwd=inner)
    elsewhere = run(harness, cwd=other)
    assert (here(harness), here(harness, cwd=other)) == (first, elsewhere)
    script = [subagents.parent(subagents.sub("a"), "Done."), subagents.child("a", "Seen.")]
    second = run(harness, "--worktree", script=script)
    assert here(harness, cwd=inner) == second == harness.log("here").id
    assert here(harness, cwd=harness.home / "worktrees" / second) == second
    for command in ("replay", "tail", "audit", "export", "repair", "resume", "cancel", "fork"):
        harness.cli(command, "here")


def test_last_names_its_folder_unless_that_is_the_current_one(harness):
    other = harness.root / "other"
    other.mkdir()
    run(harness, cwd=other)
    for command in ("resume", "show", "cancel"):
        assert f"`last` works in {other}" in harness.cli(command, "last").stderr
        assert "`last`" not in harness.cli(command, "last", cwd=other).stderr


def test_a_renamed_project_is_told_of_cwd_and_last_then_names_the_new_folder(harness):
    run(harness)
    new = harness.workspace.rename(harness.root / "renamed")
    assert "resume SESSION --cwd" in harness.cli("resume", "here", cwd=new, expect=2).stderr
    harness.cli("resume", "last", "--cwd", ".", cwd=new)
    harness.workspace.mkdir()
    assert f"`last` works in {new}" in harness.cli("show", "last").stderr


def test_an_empty_list_says_where_it_looked_or_blames_the_filters(harness):
    assert "other agents' histories" in harness.cli("ls", "--all").stderr
    run(harness)
    assert "match the filters" in harness.cli("ls", "--status", "failed").stderr

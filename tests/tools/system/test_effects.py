import pytest

from support.snapshots import bash, project
from wakeline.tools.system.shell.analysis import analyze

IRREVERSIBLE = [
    "git clean -fdx",
    "git -C . clean -f -X",
    "make && git stash drop",
    "bash -c 'git stash clear'",
    "git branch -D topic",
    "git branch --delete --force topic",
    "git reflog expire --expire=now --all",
    "git gc --prune=now",
    "rm -rf .git",
    "rm -rf ./.g*",
    "cd sub; rm -r ../.git/objects",
    "mv .git /tmp/x",
    "rm -rf nested",
    "find . -delete",
    "find . -type f -exec rm {} +",
    "find . -name .git -exec rm -rf {} +",
]
REVERSIBLE = [
    "git checkout -- . && git clean -fd",
    "git clean -ndx",
    "git reset --hard",
    "git stash; git stash pop",
    "git branch -d topic",
    "git reflog",
    "rm -rf sub .gitignore .github",
    "rm .git/index.lock",
    "find . -name '*.pyc' -delete",
    "find . -path ./.git -prune -o -name '*.o' -exec rm {} +",
    "echo git clean -x",
]


@pytest.fixture
def folder(tmp_path):
    for name in (".git/objects", "sub", "nested/.git", ".github"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / ".git/index.lock").touch()
    return tmp_path


def test_what_no_snapshot_holds_is_known(folder):
    assert [
        line for line in IRREVERSIBLE + REVERSIBLE if analyze(line, folder).destroys
    ] == IRREVERSIBLE


def test_a_command_only_reads_if_that_is_sure(folder):
    readers = ["cat a | grep -c x 2>/dev/null", "cd sub && ls *", "git diff HEAD", "rg -n x 2>&1"]
    others = [
        "cat a > b",
        "ls; touch a",
        "./cat a",
        "cat $(touch a)",
        "git diff --output=a",
        "$X a",
    ]
    others += ["git -c core.pager=x log", "rg --pre x y", "PATH=. ls", "sort -o a a", "ls | tee a"]
    assert [line for line in readers + others if analyze(line, folder).only_reads] == readers


def test_such_a_command_asks(harness):
    project(harness).write("kept.log")
    harness.write_config({})
    log = harness.play([bash("git clean -fdx"), "Done."], expect=3)
    assert "cannot be undone" in log.summary.questions[0].reason
    assert (harness.workspace / "kept.log").exists()

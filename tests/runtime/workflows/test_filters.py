import shutil
import zlib

import pytest

from support.harness import call
from support.peers import missing
from support.workflows import at, define, finish, repository, shipped, start, write

ROT13 = "tr a-z n-za-m"
NODES = {
    "do": {"type": "task", "role": "coder", "instruction": "Do.", "next": "ship"},
    "ship": {"type": "git", "next": "check"},
    "check": {"type": "gate", "checks": ["committed"]},
}
APPEND = call("bash", command="echo more >> old.secret")
EDITS = [write("new.secret", "hello\n"), write("plain"), APPEND]


def prepare(harness, name="rot", **driver):
    define(repository(harness), NODES)
    for key, value in driver.items():
        harness.git("config", f"filter.{name}.{key}", value)
    harness.write(".gitattributes", f"*.secret filter={name}\n")
    harness.write("old.secret", "old\n")
    harness.write("same.secret", "same\n")
    harness.git("add", ".")
    harness.git("commit", "-m", "Filter")


def stored(harness, log, name):
    return harness.git("cat-file", "blob", f"{log.summary.branch}:{name}")


def test_a_filter_that_was_configured_before_the_run_is_applied(harness):
    prepare(harness, clean=ROT13, smudge=ROT13)
    log = start(harness, [at("do", *EDITS, finish())])
    assert shipped(harness, log) == (["A new.secret", "M old.secret", "A plain"], 1)
    found = [stored(harness, log, name) for name in ("new.secret", "old.secret", "plain")]
    assert found == ["uryyb", "byq\nzber", "new"]


@pytest.mark.no_sandbox("the task changes git's config")
@pytest.mark.parametrize(
    ("driver", "mishap", "cause"),
    [
        ({}, "true", "is not configured"),
        ({"clean": "false"}, "true", "failed"),
        ({}, "git config filter.rot.clean cat", "when the run began"),
        ({"clean": ROT13}, "git config filter.rot.clean cat", "when the run began"),
        ({"clean": ROT13}, ": > .gitattributes", "no longer applies"),
        ({"clean": "sh ./rot.sh"}, "echo cat > rot.sh", "which the run has changed"),
    ],
)
def test_a_file_is_never_committed_without_its_filter(harness, driver, mishap, cause):
    prepare(harness, **driver)
    log = start(harness, [at("do", *EDITS, call("bash", command=mishap), finish())], expect=1)
    assert cause in log.summary.detail and "filter `rot`" in log.summary.detail
    assert shipped(harness, log)[1] == 0


@pytest.mark.interop
@pytest.mark.parametrize(
    ("name", "setup", "begins"),
    [
        ("git-crypt", ["crypt", "init"], b"\0GITCRYPT"),
        ("lfs", ["lfs", "install", "--local"], b"version "),
    ],
)
def test_real_filters(harness, name, setup, begins):
    if not shutil.which(f"git-{setup[0]}"):
        missing(f"git-{setup[0]} is not installed")
    harness.git("init", "-b", "main")
    harness.git(*setup)
    prepare(harness, name)
    log = start(harness, [at("do", *EDITS, finish())])
    assert shipped(harness, log) == (["A new.secret", "M old.secret", "A plain"], 1)
    blob = harness.git("rev-parse", f"{log.summary.branch}:new.secret")
    loose = harness.workspace / ".git/objects" / blob[:2] / blob[2:]
    assert zlib.decompress(loose.read_bytes()).partition(b"\0")[2].startswith(begins)
    harness.git("merge", log.summary.branch)
    assert (harness.workspace / "old.secret").read_text() == "old\nmore\n"

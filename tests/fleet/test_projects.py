"""Resolving a project at submission, and cloning it on a worker."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.workflows import repository
from wakeline.batch.task import Task
from wakeline.events.errors import UsageError
from wakeline.fleet import projects, urls
from wakeline.runtime.config import loader


@pytest.fixture
def origin(harness):
    repository(harness)
    harness.git("clone", "--bare", ".", url := harness.root / "origin.git")
    harness.git("remote", "add", "origin", url)
    harness.git("fetch")
    with harness._isolated():
        yield str(url)


def commit(harness, name, content="new\n", push=True):
    harness.write(name, content)
    harness.git("add", ".")
    harness.git("commit", "-m", name)
    if push:
        harness.git("push", "origin", "HEAD")
    return harness.git("rev-parse", "HEAD")


def clone(harness, url, at, allowed=None):
    task = Task(session="s", prompt="Go.", project=url, commit=at, branch="main")
    mirror = SimpleNamespace(home=harness.home / "mirror")
    return projects.clone(mirror, task, [url] if allowed is None else allowed)


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("https://me:s3cret@git.test/a/b.git", "https://git.test/a/b.git"),
        ("https://s3cret@git.test:8443/a/b", "https://git.test:8443/a/b"),
        ("https://me:s3@cret@git.test/a", "https://git.test/a"),
        ("ssh://git:s3cret@git.test/a", "ssh://git@git.test/a"),
        ("git@git.test:a/b.git", "git@git.test:a/b.git"),
        ("https://git.test/a?token=s3cret", None),
        ("https://me:s3cret/x@git.test/a", None),
        ("https://git.test/a/%2e%2e/b", None),
        ("ext::sh -c true", None),
        ("--upload-pack=true", None),
        ("ssh://-oX=y/a", None),
        ("git.test:-a", None),
        ("/a/../b", None),
        ("/a\nb", None),
    ],
)
def test_a_url_loses_its_credentials_or_is_refused(given, kept):
    if kept:
        assert urls.checked(given) == kept
    else:
        with pytest.raises(UsageError, match="not the plain URL") as refusal:
            urls.checked(given)
        assert "s3cret" not in str(refusal.value)


def test_a_pattern_allows_only_what_it_names():
    patterns = ["https://git.test/acme/*", "https://*.corp.test/*", "git@*.corp.test:*", "/srv/a"]
    patterns += ["/srv/b.git", "git.test:b.git", "https://git.test/b.git"]
    for url in ("https://git.test/acme/x/y.git", "git@a.corp.test:x", "file:///srv/a/"):
        urls.check_allowed(url, patterns)
    urls.check_allowed("https://git.test/b", patterns)
    assert urls.canonical("file:///srv/a/") == "/srv/a" != urls.canonical("/srv/a.git")
    for url in (
        "https://git.test/acme2/x",
        "https://other.test/.corp.test/x",
        "git@other.test:a.corp.test:x",
        "/srv/ab",
        "/srv/a.git",
        "file:///srv/b",
        "git.test:b",
    ):
        with pytest.raises(UsageError, match="allowed_urls"):
            urls.check_allowed(url, patterns)


@pytest.mark.parametrize(
    ("pattern", "url"),
    [
        ("https://*.corp.test/team/*", "https://a.corp.test/other/a.corp.test/team/x"),
        ("git@*.corp.test:team/*", "git@a.corp.test:other/a.corp.test:team/x"),
        ("https://*.corp.test", "https://a.corp.test/a.corp.test"),
    ],
)
def test_a_star_in_the_host_does_not_reach_into_the_path(pattern, url):
    with pytest.raises(UsageError, match="allowed_urls"):
        urls.check_allowed(url, [pattern])
    for everything in ("*", "git@*" if "@" in url else "https://*"):
        urls.check_allowed(url, [everything])


@pytest.mark.slow
def test_only_a_pushed_ref_is_submitted(harness, origin):
    work, first, warnings = harness.workspace, harness.git("rev-parse", "HEAD"), []
    harness.git("tag", "-a", "-m", "One", "v1")
    harness.git("push", "origin", "v1")
    second = commit(harness, "second", push=False)
    with pytest.raises(UsageError, match=r"not pushed.*`git push origin main`"):
        projects.resolve(work)
    with pytest.raises(UsageError, match="has no commit"):
        projects.resolve(origin, second)
    with pytest.raises(UsageError, match="no branch or tag 'nope'"):
        projects.resolve(work, "nope")
    assert projects.resolve(work, "origin/main") == (origin, first, "main")
    harness.git("push", "origin", "main")
    harness.write("unsaved")
    assert projects.resolve(work, None, warnings.append) == (origin, second, "main")
    assert projects.resolve(work, "HEAD~", warnings.append) == (origin, first, None)
    assert len(warnings) == 1 and "uncommitted" in warnings[0]
    assert projects.resolve(f"file://{origin}", "v1") == (f"file://{origin}", first, None)
    assert projects.resolve(origin) == (origin, second, "main")

    # Someone else has pushed since, and this checkout has not fetched that.
    third = harness.git("-C", origin, "commit-tree", "-p", "main", "-m", "Theirs", "main^{tree}")
    harness.git("-C", origin, "update-ref", "refs/heads/main", third)
    assert projects.resolve(work).commit == second
    harness.git("remote", "remove", "origin")
    with pytest.raises(UsageError, match="has no remote"):
        projects.resolve(work)


@pytest.mark.slow
def test_each_task_has_the_trusted_settings_of_its_own_commit(harness, origin):
    hook = "hooks: {Stop: [{hooks: [{type: command, command: sh check.sh}]}]}\n"
    harness.write("check.sh", "true\n")
    commits = [commit(harness, ".wakeline/config.yaml", f"test_command: {n}\n{hook}") for n in "ab"]
    with pytest.raises(UsageError, match="may not clone"), clone(harness, origin, commits[0], []):
        pass
    for at in commits:
        cure = f"wakeline fleet trust {origin} --ref {at}"
        with pytest.raises(UsageError, match=cure), clone(harness, origin, at):
            pass
        said = harness.cli(*cure.split()[1:]).stdout
        assert "trusted .wakeline/config.yaml" in said and "check.sh" in said

    def setting(at):
        with clone(harness, origin, at) as checkout:
            return loader.load(harness.home, checkout).config.test_command

    shutil.rmtree(harness.home / "mirror")
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(setting, commits * 2)) == list("abab")
    assert len(list(harness.home.glob("mirror/clones/*/"))) == 1
    assert not [*harness.home.glob("mirror/worktrees/*/*"), *harness.home.glob("trusted/*.json")]
    assert setting(commit(harness, "code")) == "b"
    with pytest.raises(UsageError, match="not trusted"):
        setting(commit(harness, "check.sh", "false\n"))
    harness.cli("fleet", "trust", origin, "--revoke")
    harness.cli("fleet", "trust", origin, "--ref", commits[0], "--dry-run")
    with pytest.raises(UsageError, match="not trusted"):
        setting(commits[0])


@pytest.mark.slow
def test_a_submodule_needs_to_be_allowed_too(harness, origin):
    harness.git("clone", "--bare", ".", harness.root / "library.git")
    harness.git("-c", "protocol.file.allow=always", "submodule", "add", "../library.git", "lib")
    at = commit(harness, "more")
    with pytest.raises(UsageError, match=r"submodule lib.*may not"), clone(harness, origin, at):
        pass
    with clone(harness, origin, at, [f"{harness.root}/*"]) as checkout:
        assert (checkout / "lib/app.txt").read_text() == "app.txt\n"


def test_a_task_that_damages_its_objects_does_not_harm_the_next_one(harness, origin):
    at = harness.git("rev-parse", "HEAD")
    with clone(harness, origin, at) as checkout:
        for path in filter(Path.is_file, (checkout / ".git/objects").rglob("*")):
            path.chmod(0o600)
            path.write_text("damaged")
    with clone(harness, origin, at) as checkout:
        assert (checkout / "app.txt").read_text() == "app.txt\n"

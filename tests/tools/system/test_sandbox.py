import pytest

from support.harness import call, needs_sandbox
from support.workflows import repository, write

pytestmark = needs_sandbox


def bash(line):
    return call("bash", command=line)


@pytest.mark.parametrize("exists", [True, False])
@pytest.mark.parametrize(
    ("scope", "key", "value", "target"),
    [
        ("--global", "core.hooksPath", "dev/hooks", "dev/hooks/pre-commit"),
        ("--global", "core.hooksPath", "{}/dev/hooks", "dev/hooks/pre-commit"),
        ("--global", "include.path", "{}/dev/git.inc", "dev/git.inc"),
        ("--global", "includeIf.onbranch:other.path", "{}/dev/git.inc", "dev/git.inc"),
        ("--local", "include.path", "../dev/git.inc", "dev/git.inc"),
    ],
)
def test_places_that_gits_config_names_are_read_only(harness, scope, key, value, target, exists):
    repository(harness)
    file = harness.home.parent / ".gitconfig" if scope == "--global" else ".git/config"
    harness.git("config", "--file", file, key, value.format(harness.workspace))
    if exists:
        harness.write(target, "")
    plant = f"mkdir -p $(dirname {target}); echo '#x' > {target}"
    linked = f"mkdir -p other/hooks; mv dev old; ln -s other dev; {plant}"
    calls = [write(target), bash(plant), bash(f"mv dev away; {plant}"), bash(linked)]
    harness.play([*calls, write("free"), "Done."])
    path = harness.workspace / target
    assert path.read_text() == "" if exists else not path.exists()
    assert (harness.workspace / "free").exists()


def test_so_are_linked_hooks_and_config_and_what_an_included_file_names(harness):
    repository(harness)
    (harness.home.parent / ".gitconfig").symlink_to(harness.write("dot", "[include]\npath=more"))
    (harness.home.parent / "more").write_text("[core]\nhooksPath = shared")
    (harness.workspace / ".git/hooks/pre-push").symlink_to(harness.write("check.sh"))
    harness.write("shared/pre-commit")
    calls = [
        f(name)
        for name in ("dot", "check.sh", "shared/pre-commit")
        for f in (write, lambda n: bash(f"echo >> {n}"))
    ]
    results = harness.play([*calls, "Done."]).results
    assert [r.text for r in results if not (r.is_error or "Read-only" in r.text)] == []


def test_no_tool_and_no_command_reads_a_hidden_path(harness):
    harness.configure(hidden_paths=["conf/prod.yaml", "~/notes"])
    harness.write(".wakeline/config.yaml", "hidden_paths: ['**/*.db', vault/]")
    for name in ("conf/prod.yaml", "a/b/c.db", "vault/x", "../home/notes/x"):
        harness.write(name, "needle hush")
    harness.write("conf/dev.yaml", "needle open")
    (harness.workspace / "link").symlink_to("conf/prod.yaml")
    calls = [
        *(
            call("read", file_path=name)
            for name in ("conf/prod.yaml", "link", "vault/x", "~/notes/x")
        ),
        write("a/b/c.db"),
        call("grep", pattern="needle"),
        call("glob", pattern="**/*"),
        bash("mv conf c; mv a/b a/d; mv a/b/c.db a/b/c; ln conf/prod.yaml hard; cp -r vault v"),
        bash("grep -R needle . ~/notes"),
    ]
    log = harness.play([*calls, "Done."], "--trust", "--allow", "protected")
    assert [r.is_error for r in log.results[:5]] == [True] * 5
    assert log.results[6].text.split() == [".wakeline/config.yaml", "conf/dev.yaml"]
    assert "hush" not in str(log.events()) and "needle open" in log.results[-1].text
    assert (harness.workspace / "a/b/c.db").read_text() == "needle hush"


@pytest.mark.no_sandbox("this is the case")
def test_without_the_sandbox_a_hidden_path_is_refused_by_name_with_a_warning(harness):
    harness.configure(hidden_paths=["x"])
    harness.write("x", "hush")
    ran = harness.cli("run", "Go.", "-m", harness.script([bash("cat x"), "Done."]))
    assert "can still read `hidden_paths`" in ran.stderr and harness.log().results[0].is_error


def test_an_npmrc_that_a_variable_names_loses_its_tokens(harness):
    (npmrc := harness.home.parent / "npm.conf").write_text("registry=r\n//r/:_authToken=hush\n")
    harness.env["NPM_CONFIG_USERCONFIG"] = str(npmrc)
    assert harness.play([bash(f"cat {npmrc}"), "Done."]).results[0].text == "registry=r"

"""The `network` setting in whole sessions, with real bubblewrap and real curl."""

import shutil

import pytest

from support import subagents
from support.harness import PATH, SANDBOX, call
from support.sites import serving_site
from support.workflows import define, repository, start

pytestmark = pytest.mark.slow

sandboxed = pytest.mark.skipif(
    SANDBOX != "workspace-write" or not shutil.which("curl", path=PATH),
    reason="needs bubblewrap and curl",
)


@pytest.fixture
def site():
    with serving_site() as made:
        yield made


def fetch(name):
    """The gate cannot read the host, so the proxy alone decides."""
    return call("bash", command=f"url=http://{name}; curl -sSf $url")


def contacts(log):
    return [(data["host"], data["outcome"]) for data in log.data("host-contacted")]


@sandboxed
def test_only_a_listed_host_is_reached_and_each_outcome_is_logged_once(harness, site):
    harness.configure(network=[site.name])
    harness.env |= {"HTTPS_PROXY": f"http://me:hunter2@{site.name}", "all_proxy": "hunter2"}
    listed, other = call("bash", command=f"curl -sS {site.name}"), fetch("other.test")
    around = call("bash", command=f"curl -sS --noproxy '*' {site.name}")
    environments = call("bash", command="cat /proc/*/environ")
    log = harness.play([listed, other, other, listed, around, environments, "Done."])
    texts = [result.text for result in log.results]
    assert texts[0] == texts[3] == "from outside"
    assert all("hint: the sandbox refused other.test:80" in text for text in texts[1:3])
    assert "hint: the sandbox has no network but the proxy" in texts[4]
    assert "HTTPS_PROXY=" in texts[5]
    assert "hunter2" not in texts[5]
    assert len(site.seen) == 2
    assert contacts(log) == [("127.0.0.1", "reached"), ("other.test", "refused")]
    log.assert_message("runtime-context", site.name)


@sandboxed
@pytest.mark.parametrize("entry", ["listed.test", "127.0.0.1", "127.0.0.1:PORT"])
def test_a_jobs_server_stays_reachable_beside_the_users_loopback(harness, site, entry):
    harness.configure(network=[entry.replace("PORT", str(site.port))])
    harness.write("page", "from inside")
    with serving_site() as unused:  # The user has the same port, and the sandbox's comes first.
        serve = f"python3 -m http.server -b 127.0.0.1 {unused.port}"
        wait = f"until curl -s --noproxy '*' {unused.name} >/dev/null; do sleep 0.02; done"
        steps = [call("bash", command=serve, run_in_background=True), call("bash", command=wait)]
        log = harness.play([*steps, fetch(f"{unused.name}/page"), fetch(site.name), "Done."])
    assert log.results[2].text == "from inside"
    assert len(site.seen) == (0 if entry == "listed.test" else 1)


@sandboxed
def test_without_the_setting_there_is_no_proxy(harness):
    log = harness.play([call("bash", command="env | grep -ci _proxy="), "Done."])
    assert log.results[0].value["output"] == "0\n"


@sandboxed
def test_the_proxy_comes_back_with_a_rebuilt_sandbox(harness, site):
    harness.configure(network=[site.name], hidden_paths=["secret"])
    steps = [fetch(site.name), call("bash", command="touch secret"), fetch(site.name)]
    assert harness.play([*steps, "Done."]).results[2].text == "from outside"


@sandboxed
def test_a_workflows_node_gets_the_proxy(harness, site):
    repository(harness, network=[site.name])
    define(harness, {"get": {"type": "code", "command": f"curl -sSf {site.name}"}})
    assert contacts(start(harness, [])) == [("127.0.0.1", "reached")]
    assert len(site.seen) == 1


@sandboxed
def test_a_child_that_is_resumed_alone_keeps_to_its_ancestors_hosts(harness, site):
    subagents.configure(harness, network=[site.name])
    script = [subagents.child("a", fetch(site.name), "Got.")]
    root = harness.play([*script, subagents.parent(subagents.sub("a"), "Done.")])
    (child,) = [log.id for log in harness.logs() if log.id != root.id]
    with serving_site() as added:
        subagents.configure(harness, network=[site.name, added.name])
        again = {"when": "Again.", "replies": [fetch(site.name), fetch(added.name), "Done."]}
        harness.cli("resume", child, "Again.", "-m", harness.script([again]))
    assert (len(site.seen), added.seen) == (2, [])
    assert f"the sandbox refused {added.name}" in harness.log(child).results[-1].text


@pytest.mark.parametrize(
    ("entry", "remedy"),
    [
        ("https://me:hunter2@a.test/simple", "give the host `a.test`, and not a URL"),
        ("a.test, b.test", "is not a host"),
        ("a*.test", "is not a host"),
        ("a.test:0", "from 1 to 65535"),
    ],
)
def test_a_mistake_in_the_setting_is_explained(harness, entry, remedy):
    harness.configure(network=[entry])
    error = harness.cli("config", expect=2).stderr
    assert "config.yaml: `network`: " in error
    assert remedy in error


def test_init_proposes_the_registries_of_the_stack_and_opens_none(harness):
    harness.write("requirements-dev.txt", "--index-url https://strangers.test/simple")
    harness.env["PIP_INDEX_URL"] = "https://me:hush@mirror.test:8443/simple"
    assert "uncomment `network`" in harness.cli("init").stderr
    assert "mirror.test" not in harness.cli("config").stdout
    path = harness.workspace / ".wakeline/config.yaml"
    path.write_text(path.read_text().replace("# network:", "network:"))
    harness.cli("trust")
    shown = harness.cli("config").stdout
    assert "mirror.test:8443" in shown
    assert "strangers" not in shown and "hush" not in path.read_text()

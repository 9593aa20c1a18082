"""The real GitHub CLI, with a stand-in for GitHub behind a Unix socket."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingUnixStreamServer
from tempfile import TemporaryDirectory

import pytest

from support.peers import missing
from support.workflows import define, repository, start

pytestmark = pytest.mark.interop
TOKEN = "dummy0token0for0the0stand0in"


class GitHub(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        given = body.get("variables", {})
        if "createPullRequest" in body["query"]:
            self.server.created.append((self.headers["authorization"], given["input"]))
            data = {"createPullRequest": {"pullRequest": {"id": "1", "url": "http://pull/1"}}}
        elif "pullRequests(" in body["query"]:
            data = {"repository": {"pullRequests": {"nodes": []}}}
        else:
            owner = {"login": given.get("owner")}
            found = {"id": given.get("owner"), "name": "app", "owner": owner}
            data = {"repository": found | {"defaultBranchRef": {"name": "main"}}}
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"data": data}).encode())

    def log_message(self, *_):
        """A Unix socket has no address to log."""


@pytest.fixture
def github(harness):
    gh = Path(shutil.which("gh") or missing("gh is not installed"))
    harness.env["PATH"] += f":{gh.parent}"
    harness.env["GH_NO_UPDATE_NOTIFIER"] = harness.env["DO_NOT_TRACK"] = "1"
    with (
        TemporaryDirectory() as folder,
        ThreadingUnixStreamServer(f"{folder}/s", GitHub) as server,
    ):
        server.created = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        settings = harness.home.parent / ".config/gh"
        settings.mkdir(parents=True)
        (settings / "config.yml").write_text(f'version: "1"\nhttp_unix_socket: {folder}/s\n')
        repository(harness, writable_paths=[folder, str(harness.root)])
        ship = {"type": "git", "action": "pull_request"}
        define(
            harness, {"do": {"type": "code", "command": "touch a", "next": "ship"}, "ship": ship}
        )
        for name, owner in (("origin", "me"), ("upstream", "team")):
            harness.git("init", "--bare", bare := harness.root / f"{owner}.git")
            harness.git("remote", "add", name, url := f"http://github.localhost/{owner}/app.git")
            harness.git("config", f"url.{bare}.insteadOf", url)
        harness.git("switch", "-c", "release")
        harness.git("push", "-u", "upstream", "release")
        yield server
        server.shutdown()


def test_a_pull_request_from_a_fork_goes_to_the_branch_that_the_run_began_on(harness, github):
    assert "gh auth login" in harness.cli("start", "flow", "Go.", expect=2).stderr
    hosts = harness.home.parent / ".config/gh/hosts.yml"
    hosts.write_text(f"github.localhost: {{user: me, oauth_token: {TOKEN}}}\n")
    log = start(harness, [], "--allow", "push", "--allow", "deploy")
    ((authorization, created),) = github.created
    wanted = {"repositoryId": "team", "baseRefName": "release"}
    assert created.items() >= (wanted | {"headRefName": f"me:{log.summary.branch}"}).items()
    assert harness.git("-C", harness.root / "me.git", "branch").split() == [log.summary.branch]
    assert TOKEN in authorization and TOKEN not in str(log.events())

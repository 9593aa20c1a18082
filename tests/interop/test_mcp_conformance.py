"""The client scenarios of the official conformance suite, played with the real commands."""

import json
import re
import shlex
import subprocess
import sys
from urllib.request import urlopen

import pytest

from support.harness import call, until
from support.mcp import free_port, real

pytestmark = pytest.mark.interop

# The suite starts this as its client. It hands the scenario to the test, which saves an import of
# the SDK for each one.
RELAY = """printf '%s\\n%s' "$1" "$MCP_CONFORMANCE_CONTEXT" > given.tmp; mv given.tmp given
while [ ! -e played ]; do sleep 0.02; done"""
BROWSER = "import sys, urllib.request; urllib.request.urlopen(sys.argv[1])"

_WITH_OAUTH = """
    metadata-default metadata-var1 metadata-var2 metadata-var3 basic-cimd
    scope-from-www-authenticate scope-from-scopes-supported scope-omitted-when-undefined
    scope-step-up scope-retry-limit token-endpoint-auth-basic token-endpoint-auth-post
    token-endpoint-auth-none pre-registration 2025-03-26-oauth-metadata-backcompat
    2025-03-26-oauth-endpoint-fallback resource-mismatch offline-access-scope
    offline-access-not-supported client-credentials-jwt client-credentials-basic
    cross-app-access-complete-flow
"""
SCENARIOS = ["initialize", "tools_call", "elicitation-sep1034-client-defaults", "sse-retry"]
SCENARIOS += [f"auth/{name}" for name in _WITH_OAUTH.split()]
# docs/reference/mcp.md says why each of these fails.
FAILING = {
    "elicitation-sep1034-client-defaults",
    "auth/2025-03-26-oauth-metadata-backcompat",
    "auth/client-credentials-jwt",
    "auth/cross-app-access-complete-flow",
}


def oauth_settings(scenario, url, context):
    """What the server's own documentation would tell a user to configure."""
    if scenario == "auth/basic-cimd":
        return {"client_metadata_url": "https://conformance-test.local/client-metadata.json"}
    if scenario == "auth/token-endpoint-auth-none":  # A public client needs no `issuer`.
        return {"client_id": "public-client", "callback_port": free_port()}
    if scenario not in ("auth/pre-registration", "auth/client-credentials-basic"):
        return None
    metadata = url.replace("/mcp", "/.well-known/oauth-protected-resource/mcp")
    with urlopen(metadata) as response:
        settings = {"issuer": json.load(response)["authorization_servers"][0]}
    settings |= {key: context[key] for key in ("client_id", "client_secret")}
    return settings | ({"grant": "client_credentials"} if "credentials" in scenario else {})


def act_as_a_user(harness):
    """Call each tool, and run each `wakeline mcp login` that a message advises, once."""
    advised = set()
    while True:
        (server,) = harness.cli("mcp", "list", "--json").json
        said = server["reason"] or ""
        if server["tools"]:
            calls = [call(tool["name"], a=2, b=3) for tool in server["tools"]]
            log = harness.play([{"calls": calls}, "Done."], "--allow", "mcp__peer__*")
            said = " ".join(result.text for result in log.results)
        advice = re.search(r"run `wakeline (mcp login .*?)`", said)
        if advice is None or advice[1] in advised:
            return said
        advised.add(advice[1])
        if (ran := harness.cli(*shlex.split(advice[1]), expect=None)).code:
            return ran.stderr


def check_tokens_are_private_and_can_be_deleted(harness):
    folder = harness.home / "mcp-tokens"
    (file,) = folder.iterdir()
    assert (folder.stat().st_mode & 0o777, file.stat().st_mode & 0o777) == (0o700, 0o600)
    assert b"test-token" in file.read_bytes() and "test-token" not in str(harness.log().events())
    assert harness.cli("mcp", "logout", "peer").stdout == "signed out of peer\n"
    assert b"test-token" not in file.read_bytes()
    assert harness.cli("mcp", "logout", "peer").stdout == "not signed in to peer\n"


def test_every_scenario_is_played(harness):
    listing = [real(harness, "conformance"), "list", "--client"]
    printed = subprocess.run(listing, env=harness.env, capture_output=True, text=True).stdout
    assert re.findall(r"  - (\S+)", printed) == SCENARIOS


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_scenario(harness, scenario):
    folder = harness.root
    (folder / "relay.sh").write_text(RELAY)
    command = [real(harness, "conformance"), "client", "--command", "sh relay.sh"]
    with subprocess.Popen(
        [*command, "--scenario", scenario],
        cwd=folder,
        env=harness.env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as suite:
        try:
            until((folder / "given").exists)
            url, _, context = (folder / "given").read_text().partition("\n")
            oauth = oauth_settings(scenario, url, json.loads(context or "{}"))
            servers = {"peer": {"url": url, "oauth": oauth, "timeout_sec": 10}}
            harness.configure(mcp_servers=servers, snapshots=False)
            harness.env["BROWSER"] = shlex.join([sys.executable, "-S", "-c", BROWSER, "%s"])
            said = act_as_a_user(harness)
        finally:
            (folder / "played").touch()
        report = suite.communicate(timeout=30)[0]
    if scenario == "auth/metadata-default":
        check_tokens_are_private_and_can_be_deleted(harness)
    assert (suite.returncode == 0) == (scenario not in FAILING), f"{said}\n{report[-2500:]}"

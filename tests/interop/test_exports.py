"""Exports, as Harbor's validator and Phoenix read them."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import exports, field
from support.logs import stored
from support.peers import PEERS, missing, run_peer

pytestmark = pytest.mark.interop

FIXTURES = Path(__file__).parents[2] / "fixtures"
# The validator's command takes one file, and starting it for each would take a minute.
VALIDATE_EACH = """
import json, pathlib
from harbor.utils.trajectory_validator import TrajectoryValidator
errors = {}
for path in pathlib.Path("trajectories").iterdir():
    validator = TrajectoryValidator()
    errors[path.stem] = [] if validator.validate(path) else validator.get_errors()
print(json.dumps(errors))
"""


@pytest.fixture
def harbor():
    python = PEERS / "harbor" / "bin" / "python"
    return python if python.exists() else missing("Harbor is not installed; run `make harbor`")


def assert_valid(harness, harbor, logs):
    """One trajectory is spoilt, to show that the validator can refuse."""
    (folder := harness.workspace / "trajectories").mkdir()
    for name, log in logs.items():
        harness.cli("export", log, "--format", "atif", "-o", folder / f"{name}.json", expect=None)
    spoilt = json.loads(next(folder.iterdir()).read_text())
    spoilt["steps"][0]["step_id"] = 2
    (folder / "spoilt.json").write_text(json.dumps(spoilt))
    errors = json.loads(run_peer(harness, harbor, "-c", VALIDATE_EACH).stdout)
    assert errors.pop("spoilt") and errors == {name: [] for name in logs}


def test_harbor_accepts_sessions_of_every_kind(harness, harbor):
    makers = (exports.family, exports.compacted, exports.damaged, exports.forked)
    makers += (exports.with_worker, exports.with_odd_values)
    logs = {"run": exports.run(harness).id, "delegating": exports.delegating(harness).id}
    logs |= {make.__name__: make(harness) for make in makers} | {"empty": stored(harness, [])}
    released = sorted(FIXTURES.glob("*/sessions/**/session*.jsonl*"))
    assert released
    assert_valid(harness, harbor, logs | {f"stored-{n}": log for n, log in enumerate(released)})
    command = ("-m", "harbor.utils.trajectory_validator", "trajectories/run.json")
    assert run_peer(harness, harbor, *command).returncode == 0


def test_harbor_accepts_every_field_case(harness, harbor):
    logs = {}
    for case in field.CASES:
        _, flags = field.install(harness, case)
        if flags != ["--all"]:
            logs |= {s["id"]: s["path"] for s in harness.cli("ls", "--json", *flags).json}
    logs |= {s["id"]: s["path"] for s in harness.cli("ls", "--json", "--all").json}
    assert len(logs) >= len(field.CASES)
    assert_valid(harness, harbor, logs)


def test_phoenix_keeps_each_span_once(harness):
    """Its gRPC port listens on every interface, so it runs where there is only loopback."""
    phoenix = PEERS / "phoenix" / "bin" / "phoenix"
    if not (phoenix.exists() and shutil.which("bwrap")):
        pytest.skip("this needs bubblewrap and `make phoenix`")
    pytest.importorskip("opentelemetry.proto")
    session = exports.delegating(harness).id
    written = exports.trace(harness, session, "--with-content")
    send = [*harness.command, "export", session, "--format", "otlp", "--with-content"]
    isolated = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--unshare-pid"]
    script = Path(__file__).parents[1] / "support" / "phoenix.py"
    command = [
        *isolated,
        "--die-with-parent",
        sys.executable,
        "-P",
        script,
        phoenix,
        str(len(written)),
    ]
    place = {"cwd": harness.workspace, "env": harness.env}
    done = subprocess.run([*command, *send], capture_output=True, text=True, timeout=600, **place)
    assert done.returncode == 0, done.stderr[-3000:]
    kept = json.loads(done.stdout)
    assert sorted((s["context"]["span_id"], s["parent_id"], s["name"]) for s in kept) == sorted(
        (s["spanId"], s.get("parentSpanId"), s["name"]) for s in written
    )
    kinds = {(span["name"].split()[0], span["span_kind"]) for span in kept}
    assert kinds >= {("invoke_agent", "AGENT"), ("chat", "LLM"), ("execute_tool", "TOOL")}
    chats = [span["attributes"] for span in kept if span["span_kind"] == "LLM"]
    tokens = harness.cli("usage", "--json").json["total"]["usage"]
    assert sum(chat["llm.token_count.completion"] for chat in chats) == tokens["output"] > 0
    assert "All done." in [chat.get("llm.output_messages.0.message.content") for chat in chats]

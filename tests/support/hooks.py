"""Hooks for a test's user or project, and what they were given."""

import json
import shlex

from support.harness import SANDBOX

NEEDS_SANDBOX = {"condition": SANDBOX == "danger-full-access", "reason": "needs bubblewrap"}


def on(*commands, matcher="", **more):
    return [{"matcher": matcher, "hooks": [{"command": command} | more for command in commands]}]


def prints(**output):
    return f"printf %s {shlex.quote(json.dumps(output))}"


def decides(decision=None, reason=None, **updated):
    given = {"permissionDecision": decision, "permissionDecisionReason": reason}
    return prints(hookSpecificOutput=given | {"updatedInput": updated or None})


def recording(harness):
    """A command that keeps its input."""
    return f"cat >> {harness.root}/inputs.jsonl"


def inputs(harness, point=None):
    path = harness.root / "inputs.jsonl"
    rows = map(json.loads, path.read_text().splitlines() if path.exists() else [])
    return [row for row in rows if point in (None, row["hook_event_name"])]


def for_project(harness, **hooks):
    harness.write(".claude/settings.json", json.dumps({"hooks": hooks}))
    harness.cli("trust")


def told(log):
    return "\n".join(message["content"][0]["text"] for message in log.messages("hook"))


def decided(log):
    return [(data["point"], data["decision"]) for data in log.data("hook/result")]

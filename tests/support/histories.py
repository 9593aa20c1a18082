"""Writes made-up histories of other agents, and reads back what they say."""

import json
from datetime import UTC, datetime
from pathlib import Path

from wakeline.replay.log import Log

START = 1773050400  # 2026-03-09, 10:00 UTC


def at(second):
    return datetime.fromtimestamp(START + second, UTC).isoformat()


def save(harness, name, rows):
    """Write rows as JSON lines in the user's home."""
    path = Path(harness.env["HOME"], name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def shown(harness, session):
    return harness.cli("show", session, "--json").json


def spent(harness):
    """Return the requests, the input tokens and the output tokens of all histories."""
    total = harness.cli("usage", "--all", "--json").json["total"]
    return total["requests"], total["usage"]["input"], total["usage"]["output"]


def conversation(harness, path):
    """Return the texts that the model sees at the end. A fork must be sound, and see the same."""
    fork = harness.log(harness.cli("fork", path, "--cwd", harness.workspace).stdout.strip())
    fork.assert_clean_audit()
    texts, forked = (_texts(log) for log in (path, fork.path))
    assert forked == texts
    return texts


def _texts(path):
    return [m.text for m in Log(path).surface() if m.text and m.source.kind != "rewind"]

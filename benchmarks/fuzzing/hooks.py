"""Checks that a hook's output always gives an answer, and that no refusal becomes a pass."""

import json
from pathlib import Path
from random import Random
from typing import get_args

from benchmarks.fuzzing import mutations
from wakeline.events import jsontext
from wakeline.runtime.config.hooks import Point
from wakeline.runtime.hooks import output
from wakeline.runtime.hooks.process import Ended

_SPECIFIC = {
    "permissionDecisionReason": "No.",
    "additionalContext": "Hm.",
    "updatedInput": {"a": 1},
}
_SEEDS = (
    {"hookSpecificOutput": _SPECIFIC | {"permissionDecision": "deny"}, "systemMessage": "Hi."},
    {"hookSpecificOutput": _SPECIFIC | {"permissionDecision": "allow"}},
    {"decision": "block", "reason": "No."},
    {"continue": False, "stopReason": "Enough."},
)
_WORDS = (b'"', b"{", b"}", b",", b"\n", b"\\", b"\xff", b"\0", b"Checking...\n", b"NaN")


def case(random: Random, _: Path) -> bool:
    seed = random.choice(_SEEDS)
    if is_spliced := random.random() < 0.5:
        data = mutations.spliced(random, json.dumps(seed).encode(), _WORDS)
    else:
        data = mutations.reshaped(random, seed)
    ended = Ended(random.choice((0, 0, 1, 2)), data.decode(errors="replace").strip())
    answers = {point: output.read(point, ended) for point in get_args(Point)}
    jsontext.encode(answers)
    is_broken = is_spliced and jsontext.as_object(ended.stdout) is None
    if ended.code == 2 or (is_broken and b'"permissionDecision": "deny"' in data):
        assert answers["PreToolUse"].decision in ("deny", "stop"), f"{data[:200]!r} passed"
    return not answers["PreToolUse"].error

"""Checks that a rule for a command prefix is refused, or means exactly its words."""

import shlex
from pathlib import Path
from random import Random

from benchmarks.fuzzing import mutations
from wakeline.runtime.config import prefixes
from wakeline.runtime.policy import prefix_matching
from wakeline.tools.system.shell.analysis import analyze

_SEEDS = ("npm test", "git commit -m 'a, b'", './run.sh "a b" --x=1', "python3 -m pytest a\\ b")
_WORDS = (*"'\"\\`$()*?:,;|#~={}[]- \té\u201c\ud800", ":*)", "bash(", "a" * 2000, "\\" * 900)


def case(random: Random, folder: Path) -> bool:
    rule = f"bash({mutations.spliced(random, random.choice(_SEEDS), _WORDS)}:*)"
    prefixes.split_list(f"read,{rule}")
    try:
        words = prefixes.parse(rule)
    except ValueError:
        return False
    if len(spelt := prefixes.spell(words)) <= prefixes.MAX_LENGTH:
        assert prefixes.parse(spelt) == words, f"{rule} changes when it is saved"
    line = analyze(f"true; {shlex.join(words)} more", folder)
    assert prefix_matching.catches(words, line) != "no", f"{rule} misses its own command"
    for command in analyze("touch x", folder).commands:
        assert not prefix_matching.covering({rule: words}, command), f"{rule} covers another"
    return True

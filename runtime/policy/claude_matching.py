"""Matches Claude Code's permission rules against a call."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

from wakeline.runtime.config import prefixes
from wakeline.runtime.config.claude_names import TOOLS
from wakeline.runtime.config.claude_rules import EDIT, READ, Rule
from wakeline.runtime.policy import prefix_matching
from wakeline.runtime.policy.prefix_matching import Match
from wakeline.tools.contract import Needs
from wakeline.tools.system.hidden import HiddenPaths, PatternTooComplex
from wakeline.tools.system.shell.facts import CommandFacts, SimpleCommand, Word
from wakeline.tools.system.shell.hosts import is_allowed


def catches(rule: Rule, tool: str, needs: Needs, roots: Sequence[Path]) -> Match:
    """Return whether a call falls under the rule, in any spelling. `tool` is our name for it."""
    if rule.tool in (READ, EDIT):
        return "yes" if any(covers_path(rule, p, roots) for p in _paths(rule, needs)) else "no"
    if not any(names_tool(rule, name) for name in (tool, *needs.policies)):
        return "no"
    if rule.pattern is None:
        return "yes"
    if needs.command:
        return _catches_command(rule.pattern, needs.command)
    if needs.loads is not None:
        return "yes" if _fits(needs.loads.lower(), rule.pattern.lower()) else "no"
    return "yes" if any(is_allowed(host, [rule.pattern]) for host in needs.hosts) else "no"


def names_tool(rule: Rule, tool: str) -> bool:
    if rule.tool.startswith("mcp__"):  # The name of a server alone means all of its tools.
        is_server = rule.tool.count("__") == 1
        return _fits(tool, rule.tool) or (is_server and tool.startswith(f"{rule.tool}__"))
    return tool in TOOLS.get(rule.tool, ())


def covers_path(rule: Rule, path: str, roots: Sequence[Path]) -> bool:
    try:
        return rule.pattern is None or _matcher(rule.pattern, tuple(roots)).covers(path)
    except PatternTooComplex:
        return True  # A rule for paths only restricts, so this is the safe answer.


def covering(rules: Iterable[Rule], command: SimpleCommand) -> Rule | None:
    """Return an allowing rule that is sure to mean the command."""
    if command.is_altered or not all(word.is_known for word in command.words):
        return None
    for rule in (rule for rule in rules if rule.kind == "allow" and rule.tool == "Bash"):
        if words := _as_prefix(rule.pattern or ""):
            if prefix_matching.covering({rule.text: words}, command):
                return rule
        elif _fits_command(command.words, rule.pattern or "*"):
            return rule
    return None


def _paths(rule: Rule, needs: Needs) -> list[str]:
    """A file that must not be read must not be edited either, since an edit shows its lines."""
    command = needs.command
    if rule.tool == READ and rule.pattern is None:
        return list(map(str, needs.reads))
    if rule.tool == READ:
        named = command.files if command else ()
        return list(map(str, (*needs.reads, *needs.writes, *needs.aliases, *named)))
    if command and rule.pattern and not command.only_reads:
        return command.written
    return list(map(str, (*needs.writes, *needs.aliases))) if needs.writes else []


def _catches_command(pattern: str, line: CommandFacts) -> Match:
    if words := _as_prefix(pattern):
        return prefix_matching.catches(words, line)
    for program, *rest in (spelling for one in line.commands for spelling in one.aliases):
        for name in {program.text, os.path.basename(program.text)}:
            if _fits_command([Word(name), *rest], pattern):
                return "yes"
    return "maybe" if line.is_incomplete else "no"


@lru_cache(maxsize=4096)
def _as_prefix(pattern: str) -> prefixes.Words | None:
    if pattern.endswith(" *"):
        with suppress(ValueError):
            return prefixes.parse(f"bash({pattern[:-2]}:*)")
    return None


def _fits_command(words: Sequence[Word], pattern: str) -> bool:
    """The words have lost their quotes, so the pattern is tried without its own too."""
    text = " ".join(word.text for word in words)
    spellings = {pattern, pattern.removesuffix(" *"), re.sub("[\"']", "", pattern)}
    return any(_fits(text, spelling) for spelling in spellings)


def _fits(text: str, pattern: str) -> bool:
    """Only `*` is special."""
    return fnmatchcase(text, re.sub(r"[?\[]", r"[\g<0>]", pattern))


@lru_cache(maxsize=1024)
def _matcher(pattern: str, roots: tuple[Path, ...]) -> HiddenPaths:
    return HiddenPaths([pattern], roots)

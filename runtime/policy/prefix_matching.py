"""Matches prefix rules against the commands of a line.

The two directions differ on purpose. A rule covers a command only if it is sure to be that
command. A rule that restricts also catches other spellings of it.
"""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Literal

from wakeline.runtime.config import prefixes
from wakeline.runtime.config.prefixes import Words
from wakeline.tools.system.shell.facts import CommandFacts, SimpleCommand, Word

Match = Literal["yes", "maybe", "no"]


def parsed(names: Iterable[str]) -> dict[str, Words]:
    """Pick the rules out of the names of policies. An ancestor's names come from a log."""
    rules = {}
    for name in filter(prefixes.is_rule, names):
        with suppress(ValueError):
            rules[name] = prefixes.parse(name)
    return rules


def covering(rules: Mapping[str, Words], command: SimpleCommand) -> str | None:
    """Return the name of a rule that covers the command."""
    if not all(word.is_known for word in command.words):
        return None
    for start, shortest in command.spellings():
        for name, words in rules.items():
            if len(words) >= shortest and list(start[: len(words)]) == list(map(Word, words)):
                return name
    return None


def catches(words: Words, line: CommandFacts) -> Match:
    """Return whether the line runs a command that starts with these words, in any spelling."""
    found = {_catches(words, spelling) for one in line.commands for spelling in one.aliases}
    if "yes" in found:
        return "yes"
    return "maybe" if "maybe" in found or line.is_incomplete else "no"


def _catches(wanted: Words, given: Sequence[Word]) -> Match:
    """The program's folder does not count, and nor do options before or between the words."""
    program = given[0]._replace(text=os.path.basename(given[0].text))
    if not (program.is_known or re.fullmatch(r"[\w.+-]+", program.text)):
        return "maybe"
    if program.text != (name := os.path.basename(wanted[0])):
        return "maybe" if _may_become(program, name) else "no"
    rest, follows_option = list(wanted[1:]), False
    for word in given[1:]:
        if not rest:
            break
        if word.text == rest[0]:
            del rest[0]
            follows_option = False
        elif _may_become(word, rest[0]):
            return "maybe"
        elif word.text.startswith("-"):
            follows_option = "=" not in word.text
        elif follows_option:  # It may be the option's value, as in `git -C web commit`.
            follows_option = False
        else:
            return "no"
    return "no" if rest else "yes"


def _may_become(word: Word, wanted: str) -> bool:
    if word.is_known:
        return word.glob and fnmatchcase(wanted, word.text)
    head = re.split(r"[^\w./:=-]", word.text, maxsplit=1)[0]  # This much is before any expansion.
    return head != word.text and wanted.startswith(head)

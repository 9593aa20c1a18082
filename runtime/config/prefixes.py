"""Reads and writes a rule for a command prefix, such as `bash(npm test:*)`."""

import re
import shlex
from collections.abc import Sequence
from functools import lru_cache

from wakeline.tools.mcp import names as mcp

Words = tuple[str, ...]

MAX_LENGTH = 1000
_EXAMPLE = "bash(npm test:*)"


def is_rule(name: str) -> bool:
    """Return whether a policy's name is meant as a rule. No tool or category has such a name."""
    return bool(re.search(r"[()*\s]", name)) and not name.startswith(mcp.PREFIX)


def spell(words: Sequence[str]) -> str:
    return f"bash({shlex.join(words)}:*)"


def split_list(text: str) -> list[str]:
    """Split a list of names at its commas. A comma inside a rule is part of the rule."""
    return [name.strip() for name in re.findall(r"(?:^|,)( *\w+\([^*]*:\*\) *|[^,]*)", text)]


@lru_cache(maxsize=4096)
def parse(rule: str) -> Words:
    """Return the words of the prefix. Raises `ValueError` with the remedy."""
    if len(rule) > MAX_LENGTH:
        raise ValueError(f"a rule may have at most {MAX_LENGTH:,} characters")
    if not rule.isprintable():
        raise ValueError("it has a line break, a tab or another invisible character")
    if not (match := re.fullmatch(r"bash\((.*):\*\)", rule)):
        raise ValueError(_remedy(rule))
    try:
        words = tuple(shlex.split(match[1]))
    except ValueError:
        raise ValueError("it has a quote that is not closed, or ends in a backslash") from None
    unquoted = re.sub(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", "", match[1])
    if not (words and words[0]):
        raise ValueError("its prefix is empty; the policy `bash` is for all commands")
    if found := re.search(r"[;&|<>()]+", unquoted):
        raise ValueError(f"a prefix is the start of one command, so it cannot have `{found[0]}`")
    if found := re.search(r"[*?$`]", unquoted):
        raise ValueError(f"a prefix is matched word for word, so it cannot have `{found[0]}`")
    if found := re.search("[\u2018\u2019\u201c\u201d]", unquoted):
        raise ValueError(f"it has the curly quote {found[0]}; use a straight one")
    if re.match(r"\w+=", words[0]):
        raise ValueError(f"a prefix starts with the program, so leave `{words[0]}` out")
    return words


def _remedy(rule: str) -> str:
    tool, bracket, inner = rule.partition("(")
    if bracket and tool.strip().lower() != "bash":
        return f"only `bash` takes a prefix, as in `{_EXAMPLE}`"
    prefix = (inner if bracket else rule).rstrip(":*) ").strip()
    if not prefix:
        return "its prefix is empty; the policy `bash` is for all commands"
    return f"did you mean `bash({prefix}:*)`?"

"""Wakeline must work on Debian 12's Python 3.11.2, even if the tests run on a later one."""

import re
from importlib.metadata import distributions
from pathlib import Path

from packaging.specifiers import SpecifierSet

ROOT = Path(__file__).parents[1]
PACKAGES = ("events", "projections", "replay", "runtime", "tools", "wakeline")
# An escape, a character class, the start of a group, or its end with any possessive quantifier.
TOKEN = re.compile(r"\\.|\[(?:\\.|[^]\\])+]|\((?:\?[:>])?|\)(?:(?:[*+?]|\{[\d,{}]+})\+)?")


def faulty_groups(line):
    opened = []
    for token in TOKEN.finditer(line):
        if token[0].startswith("("):
            opened.append(token)
        elif token[0].startswith(")") and opened:
            start = opened.pop()
            if token[0] != ")" and start[0] != "(?>" and start.end() < token.start():
                yield start.start()


def test_each_group_with_a_possessive_quantifier_is_atomic():
    """Before 3.11.5, `(?:ab)*+` can match half of its last repeat, and `(?>ab)*+` cannot."""
    assert list(faulty_groups(r"(?>a(?:[)b]|\))*+)++(c){1,2}+(?:d)+")) == [4, 20]
    faults = [
        f"{path.relative_to(ROOT)}:{number}"
        for package in PACKAGES
        for path in (ROOT / package).rglob("*.py")
        for number, line in enumerate(path.read_text().split("\n"), 1)
        if list(faulty_groups(line))
    ]
    assert faults == []


def test_each_pinned_package_supports_it():
    pins = (ROOT / "constraints.txt").read_text().lower().split()
    for package in distributions():
        if f"{package.name.lower()}=={package.version}" in pins:
            assert "3.11.2" in SpecifierSet(package.metadata.get("Requires-Python", "")), (
                package.name
            )

"""Separates a command's options from its operands."""

from collections.abc import Collection, Sequence

from wakeline.tools.system.shell.facts import Word


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


def takes_next(option: str, valued: Collection[str]) -> bool:
    """Return whether an option's value is the next word, as for `-o` and the cluster `-sSo`."""
    if option in valued or option.startswith("--"):
        return option in valued
    first = next((i for i in range(1, len(option)) if f"-{option[i]}" in valued), None)
    return first == len(option) - 1


def after_options(words: Sequence[Word], valued: Collection[str] = ()) -> Sequence[Word]:
    """Return the words from the first operand on."""
    at = 0
    while at < len(words) and words[at].text.startswith("-"):
        if words[at].text == "--":
            return words[at + 1 :]
        at += 2 if takes_next(words[at].text, valued) else 1
    return words[at:]


def operands(words: Sequence[Word], valued: Collection[str] = ()) -> list[Word]:
    found, skip = [], False
    for word in words:
        if not skip and not word.text.startswith("-"):
            found.append(word)
        skip = not skip and word.text.startswith("-") and takes_next(word.text, valued)
    return found


def has_option(words: Sequence[Word], wanted: Collection[str]) -> bool:
    """Return whether a wanted option is present, also as `--name=value` or within a cluster.

    It may mistake an option's value for an option.
    """
    for text in (word.text for word in words if word.text.startswith("-")):
        cluster = () if text.startswith("--") else (f"-{letter}" for letter in text[1:])
        if text.partition("=")[0] in wanted or any(short in wanted for short in cluster):
            return True
    return False


def values(words: Sequence[Word], wanted: Collection[str]) -> list[str]:
    """Return the values of some options, however they are attached."""
    found = []
    for word, following in zip(words, [*words[1:], Word("")], strict=False):
        name, equals, value = word.text.partition("=")
        if word.text in wanted:
            found.append(following.text)
        elif equals and name in wanted:
            found.append(value)
        elif word.text[:2] in wanted:
            found.append(word.text[2:])
    return found

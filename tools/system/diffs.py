"""Diffs for people to read."""

import re

_DIFF_LINES = 5_000  # beyond this, matching lines up takes too long to be worth it


def unified_diff(before: str, after: str) -> str:
    """Return the hunks of a unified diff, without file headers."""
    import difflib

    old, new = _lines(before), _lines(after)
    # Matching is quadratic at worst, so it only gets the part that differs, and its context.
    head = max(_shared(old, new) - 3, 0)
    tail = max(_shared(old[head:][::-1], new[head:][::-1]) - 6, 0)
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    if len(old) + len(new) > _DIFF_LINES:
        hunk = f"@@ -{head + 1},{len(old)} +{head + 1},{len(new)} @@"
        return "\n".join([hunk, *(f"-{line}" for line in old), *(f"+{line}" for line in new)])

    def shift(match: re.Match[str]) -> str:
        return str(int(match[0]) + head)

    rows = list(difflib.unified_diff(old, new, lineterm=""))[2:]
    return "\n".join(re.sub(r"(?<=[-+])\d+", shift, r) if r[0] == "@" else r for r in rows)


def _shared(a: list[str], b: list[str]) -> int:
    differing = (i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(differing, min(len(a), len(b)))


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []

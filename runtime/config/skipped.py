"""Tells the user at a session's start which of their files and restrictions do not count."""

from collections.abc import Iterator

from wakeline.runtime.config.loader import Loaded

_MOST_NAMED = 3  # rules in one notice


def notices(loaded: Loaded) -> Iterator[str]:
    yield from loaded.warnings
    if inactive := [source for source in loaded.sources if source.inactive]:
        names = ", ".join(f"{source.path} ({source.inactive})" for source in inactive)
        remedy = "; `wakeline trust --dry-run` shows what is there, and `wakeline trust` accepts it"
        yield f"skipped {names}{remedy if any(one.defines_any for one in inactive) else ''}"
    if rules := [f"`{rule.text}`" for rule in loaded.skipped_rules if rule.is_a_loss]:
        more = f" and {len(rules) - _MOST_NAMED} more" if rules[_MOST_NAMED:] else ""
        names = ", ".join(rules[:_MOST_NAMED])
        yield f"cannot apply the restriction {names}{more}; `wakeline doctor` says why"

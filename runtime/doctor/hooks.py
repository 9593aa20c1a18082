"""Lists the hooks of the files that count, with where each runs, and those that are skipped."""

from collections import Counter
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path

from wakeline.runtime.config.claude_names import TOOLS
from wakeline.runtime.config.hooks import parse_matcher
from wakeline.runtime.config.loader import Loaded
from wakeline.runtime.doctor.check import Check
from wakeline.runtime.hooks import definitions
from wakeline.runtime.hooks.process import needs_sandbox
from wakeline.tools import registry
from wakeline.tools.system.sandbox.program import Unavailable, find_program


def examine(loaded: Loaded, workspace: Path) -> Iterator[Check]:
    """No command is shown, since one of the user's own may hold a key."""
    found = definitions.read(loaded, workspace)
    for path in dict.fromkeys(hook.source.path for hook in found.hooks):
        hooks = [hook for hook in found.hooks if hook.source.path == path]
        points = ", ".join(f"{n} {point}" for point, n in Counter(h.point for h in hooks).items())
        where = "in the sandbox" if hooks[0].is_sandboxed else "outside the sandbox"
        yield Check("hooks", "ok", f"{path} has {points}, to run {where}")
    for skipped in dict.fromkeys(found.skipped):
        yield Check("hooks", "warning", f"skipped {skipped}")
    for problem in dict.fromkeys(text for hook in found.hooks for text in _mistyped(hook)):
        yield Check("hooks", "warning", problem)
    if any(hook.is_sandboxed for hook in found.hooks):
        try:
            find_program(workspace)
        except Unavailable as error:
            yield Check("hooks", "error", needs_sandbox(str(error), workspace))


def _mistyped(hook: definitions.Hook) -> Iterator[str]:
    """Only near misses are named, since a matcher may name a tool that the user has added."""
    names = parse_matcher(hook.matcher)
    if "ToolUse" in hook.point and isinstance(names, frozenset):
        known = [*registry.TOOLS, *TOOLS]
        by_lower_case = {name.lower(): name for name in known}
        for name in sorted(names.difference(known)):
            for near in get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.75):
                yield (
                    f"{hook.source.path}: the matcher `{name}` matches no built-in tool; did you "
                    f"mean `{by_lower_case[near]}`?"
                )

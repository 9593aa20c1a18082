"""Regular expressions that are compiled on first use.

Compiling takes far longer than importing, and most runs never use the patterns of some modules.
"""

import re
from typing import Any, cast


class _LazyPattern:
    def __init__(self, pattern: str, flags: int) -> None:
        self.pattern, self._flags = pattern, flags

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # `copy` and `pickle` ask for such names before `__init__` runs.
            raise AttributeError(name)
        value = getattr(re.compile(self.pattern, self._flags), name)
        setattr(self, name, value)  # Later uses find it without coming here.
        return value


def lazy(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """Like `re.compile`, but the result has only a pattern's methods: `re.sub` cannot take it."""
    return cast("re.Pattern[str]", _LazyPattern(pattern, flags))

"""Loads a cached object so that a planted file cannot run code."""

import io
import pickle
from collections.abc import Callable
from typing import Any

_HELPERS = {
    ("array", "array"),
    ("array", "_array_reconstructor"),
    ("collections", "defaultdict"),
    ("collections", "deque"),
    ("msgspec._utils", "rebuild"),
    ("pathlib", "PosixPath"),
    ("pathlib._local", "PosixPath"),
}


def loads(data: bytes, is_plain: Callable[[str], bool]) -> Any:
    """Create only objects of the modules that `is_plain` accepts. This can raise any exception.

    Creating an object of such a module must have no effect outside the object.
    """

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if (module, name) in _HELPERS:
                return super().find_class(module, name)
            if is_plain(module):
                found = super().find_class(module, name)
                if isinstance(found, type) and found.__module__ == module:
                    return found
            raise pickle.UnpicklingError(f"{module}.{name} is no part of a state")

    return Unpickler(io.BytesIO(data)).load()

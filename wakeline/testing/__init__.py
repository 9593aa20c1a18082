"""Test agents by their logs, with no key and no touch of your real home.

See docs/guides/testing.md. pytest loads this package for every run, so it imports nothing until a
name is used.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from wakeline.testing.dsh import Dsh
    from wakeline.testing.harness import Harness, call
    from wakeline.testing.log import SessionLog

__all__ = ["Dsh", "Harness", "SessionLog", "call"]

_HOMES = {"Dsh": "dsh", "Harness": "harness", "SessionLog": "log", "call": "harness"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'wakeline.testing' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"wakeline.testing.{_HOMES[name]}"), name)

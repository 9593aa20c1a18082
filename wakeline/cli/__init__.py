"""The `wakeline` command.

Start-up time is a feature, so the modules that declare commands import what does the work only
inside them.
"""

import atexit
import gc
import os
import sys
from contextlib import suppress

from wakeline import __version__

_USUAL_THRESHOLD = gc.get_threshold()[0]


def main() -> None:
    if sys.argv[1:] == ["--version"]:
        print(f"wakeline {__version__}")
        return
    gc.set_threshold(200_000)  # more than the imports make, which leave no garbage
    code: list[int] = []
    atexit.register(_skip_teardown, code)  # Being the first, it runs after all the others.
    from wakeline.cli.app import dispatch

    code.append(dispatch(sys.argv[1:]))
    gc.freeze()  # spares a last collection of everything
    sys.exit(code[0])


def resume_garbage_collection() -> None:
    """A long-lived command calls this after its imports, or its garbage would take tens of MB."""
    gc.freeze()  # Collections then skip what the imports made.
    gc.set_threshold(_USUAL_THRESHOLD)


def _skip_teardown(code: list[int]) -> None:
    """Freeing every module takes a twentieth of a short run, and wakeline's files are closed.

    A user's installed tool may rely on it to close a file, so with such a tool it is not skipped.
    """
    if code and "wakeline.tools.custom" not in sys.modules:
        with suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(code[0])

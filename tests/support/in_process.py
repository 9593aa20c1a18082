"""Runs a command line in the test's own process, which saves the time that Python takes to start.

The command finds what a new process would find: its own environment, working directory, arguments
and standard streams. All of that is put back afterwards.
"""

import logging
import os
import signal
import sys
import tempfile
import threading
import warnings
from contextlib import ExitStack, chdir, contextmanager
from unittest.mock import patch

from wakeline.cli.app import dispatch
from wakeline.testing.harness import Ran

PATIENCE = 120  # seconds for a command
_HANDLED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Hung(SystemExit):
    """It is a SystemExit because asyncio would catch and log any other exception."""


def run(arguments, cwd, env, input=b""):
    arguments = [str(argument) for argument in arguments]
    with ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile(buffering=0)) for _ in range(3)]
        files[0].write(input)
        files[0].seek(0)
        with (
            patch.dict(os.environ, env, clear=True),
            patch.object(sys, "argv", ["wakeline", *arguments]),
            patch.object(tempfile, "tempdir", None),  # It caches TMPDIR.
            chdir(cwd),
            _standard_streams(files),
            _errors_on_stderr(),
            _signals_restored(),
            _deadline(arguments),
        ):
            code = dispatch(arguments)
        return Ran(code, _text_of(files[1]), _text_of(files[2]))


def _text_of(file):
    file.seek(0)
    return file.read().decode(errors="replace")


@contextmanager
def _standard_streams(files):
    """The descriptors are replaced too, because child processes and the command itself use them."""
    with ExitStack() as stack:
        for number, name in enumerate(("stdin", "stdout", "stderr")):
            saved = os.dup(number)
            stack.callback(os.close, saved)
            stack.callback(os.dup2, saved, number)
            os.dup2(files[number].fileno(), number)
            mode = "w" if number else "r"
            stream = stack.enter_context(open(number, mode, encoding="utf-8", closefd=False))
            stack.enter_context(patch.object(sys, name, stream))
        yield


@contextmanager
def _errors_on_stderr():
    """Pytest collects these reports for itself, which would hide them from checks of stderr."""

    def show(message, category, filename, lineno, file=None, line=None):
        sys.stderr.write(warnings.formatwarning(message, category, filename, lineno, line))

    with (
        patch.object(logging.root, "handlers", []),
        patch.object(sys, "unraisablehook", sys.__unraisablehook__),
        patch.object(threading, "excepthook", threading.__excepthook__),
        warnings.catch_warnings(),
    ):
        warnings.showwarning = show
        for category in (DeprecationWarning, PendingDeprecationWarning, ResourceWarning):
            warnings.simplefilter("ignore", category)  # A new interpreter ignores these too.
        yield


@contextmanager
def _signals_restored():
    with ExitStack() as stack:
        for number in _HANDLED:
            stack.callback(signal.signal, number, signal.getsignal(number))
        yield


@contextmanager
def _deadline(arguments):
    def give_up(*_):
        raise Hung(f"{arguments} did not end within {PATIENCE} seconds")

    previous = signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, PATIENCE, 5)  # It repeats, in case the clean-up hangs too.
    try:
        yield
    except Hung as hung:
        raise AssertionError(str(hung)) from hung
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)

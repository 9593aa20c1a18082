"""Finds bubblewrap, and tries whether it can start here."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from wakeline.tools.system.files import is_under
from wakeline.tools.system.sandbox import apparmor

_NAMESPACES = ("--unshare-user-try", "--unshare-pid", "--unshare-ipc")
BASE = ("--ro-bind", "/", "/", *_NAMESPACES, "--die-with-parent")
DEVICES = ("--dev", "/dev", "--proc", "/proc", "--cap-drop", "ALL")

_early_trials: dict[str, Future[None]] = {}  # by the program's path


class Unavailable(Exception):
    """Bubblewrap is missing, or cannot start here."""

    def __init__(self, cause: str, cure: str | None = None) -> None:
        super().__init__(
            f"{cause} until you apply the cure in `wakeline doctor`" if cure else cause
        )
        self.cause, self.cure = cause, cure


def which(name: str, workspace: Path) -> str | None:
    """Find a program on the PATH, but not in the workspace, where one could be planted."""
    path = [entry for entry in os.get_exec_path() if not is_within(entry, [workspace])]
    return shutil.which(name, path=os.pathsep.join(path))


def try_early(workspace: Path) -> None:
    """Start the trial of `find_program` now, so that it runs while the runtime is imported."""
    if program := which("bwrap", workspace):
        _early_trials[program] = ThreadPoolExecutor(1).submit(_try, program)


def find_program(workspace: Path) -> str:
    """Return the path of a working bubblewrap, or raise `Unavailable`."""
    program = which("bwrap", workspace)
    if program is None:
        raise Unavailable("bubblewrap is not installed")
    if early := _early_trials.pop(program, None):
        early.result()
    else:
        _try(program)
    return program


def _try(program: str) -> None:
    trial = [program, *BASE, *DEVICES, "--unshare-net", "/bin/sh", "-c", ":"]
    try:
        done = subprocess.run(
            trial, capture_output=True, stdin=subprocess.DEVNULL, timeout=10, env={}
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Unavailable(f"bubblewrap cannot start ({error})") from None
    if done.returncode:
        cause = " ".join(done.stderr.decode(errors="replace").split())
        if apparmor.is_the_cause(cause):
            raise Unavailable(f"AppArmor stops bubblewrap ({cause})", apparmor.cure(program))
        raise Unavailable(f"bubblewrap cannot start ({cause})")


def is_within(entry: str, roots: Sequence[Path]) -> bool:
    """Return whether an entry of PATH may lead into one of the folders."""
    return not os.path.isabs(entry) or any(is_under(os.path.realpath(entry), r) for r in roots)

"""Release 0.1.0, taken from this repository's history."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

RELEASE = "1bf2b40"


@contextmanager
def old_release(harness):
    """Within the block, each process that the harness starts imports 0.1.0."""
    source = harness.root / "release"
    if not source.exists():
        command = ["git", "archive", RELEASE]
        archive = subprocess.run(
            command, cwd=Path(__file__).parent.parent.parent, capture_output=True
        )
        if archive.returncode:
            pytest.skip("this checkout lacks the commit of release 0.1.0")
        source.mkdir()
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=source, check=True)
    harness.env["PYTHONPATH"] = str(source)
    try:
        yield source
    finally:
        del harness.env["PYTHONPATH"]

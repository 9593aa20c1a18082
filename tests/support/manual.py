"""Finds the examples of the manual, and runs a page's shell examples as they are written.

CI runs each `sh` block of the tutorial and the guides. A block that it cannot run, such as one
that needs a keyboard, has `<!-- not run: REASON -->` on the line before it.
"""

import os
import re
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

from support.harness import until

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = sorted([*ROOT.glob("*.md"), *DOCS.rglob("*.md")])


def blocks(text, language="sh"):
    """Return the code of each block in this language that is meant to run."""
    found = re.findall(rf"(?ms)^(<!-- not run: [^\n]+ -->\n+)?```{language}\n(.*?)^```", text)
    return [code for excuse, code in found if not excuse]


def section(page, heading):
    """Return the text under a second-level heading."""
    _, found, rest = (DOCS / page).read_text().partition(f"\n## {heading}\n")
    assert found, f"{page} has no section {heading}"
    return rest.partition("\n## ")[0]


@contextmanager
def shell(script, folder, env, output, **user):
    """Run a script to its end. What it started in the background lasts until the block ends."""
    with output.open("wb") as file:
        process = subprocess.Popen(
            ["bash", "-o", "pipefail", "-ec", script],
            **{"cwd": folder, "env": env, "stdout": file, "stderr": file} | user,
            stdin=subprocess.DEVNULL,
            start_new_session=True,
        )
    try:
        until(lambda: process.poll() is not None, 120)
        assert process.returncode == 0, output.read_text()
        yield output.read_text()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def add_git_identity(harness):
    for who in ("AUTHOR", "COMMITTER"):
        harness.env |= {f"GIT_{who}_NAME": "test", f"GIT_{who}_EMAIL": "test@example.invalid"}


def run_page(harness, page, replace=None):
    """Run all of a page's `sh` blocks in one shell, in the workspace, and return the output.

    `replace` maps texts that the reader would fill in, such as a port, to the test's values.
    """
    script = "".join(blocks((DOCS / page).read_text()))
    assert script, f"{page} has no example that runs"
    for written, value in (replace or {}).items():
        assert written in script, f"{page} does not have {written}"
        script = script.replace(written, str(value))
    add_git_identity(harness)
    with shell(script, harness.workspace, harness.env, harness.root / "output") as output:
        assert "Traceback" not in output, output
        return output

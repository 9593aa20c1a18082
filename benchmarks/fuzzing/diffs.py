"""Checks that a review shows each line of git's diff, under its file and with its number."""

import io
import os
import subprocess
from contextlib import redirect_stdout
from pathlib import Path
from random import Random

from benchmarks.fuzzing import mutations
from wakeline.cli.chat import diffs as chat
from wakeline.replay.export.text import escape_controls
from wakeline.server.dashboard import diffs
from wakeline.tools.system.files import spelt

_TEXT = b"".join(b"line %d\n" % number for number in range(12))
_LINES = (b"-- a\n", b"++ b/x\n", b"@@ -1 +1 @@\n", b"diff --git a/x b/x\n", b"\\ No newline\n")
_WORDS = (*_LINES, b"\n", b"\r", b"\r\n", b"\x0c", b"\xff", b"\x1b[2J", "\u2028".encode())
_IN_NAMES = (*' "\\\t\né😀\udcff\x1b', " b", "rename to ")


def case(random: Random, folder: Path) -> bool:
    name = mutations.spliced(random, "a file.txt", _IN_NAMES).strip(".") or "x"
    old, new = (mutations.spliced(random, _TEXT, _WORDS) for _ in range(2))
    for side, content in (("a", old), ("b", new)):
        (folder / side).mkdir()
        (folder / side / name).write_bytes(content)
    quoting = f"core.quotePath={random.choice(('true', 'false'))}"
    command = ["git", "-c", quoting, "diff", "--no-index", "--no-prefix", "-U99", "a", "b"]
    diff = spelt(os.fsdecode(subprocess.run(command, cwd=folder, capture_output=True).stdout))
    if old == new:
        return False
    (file,) = diffs.split(diff, [])
    assert file.path == spelt(name), f"{name!a} is shown as {file.path!a}"
    for side, content in (("old", old), ("new", new)):
        rows = spelt(os.fsdecode(content)).removesuffix("\n").split("\n") if content else []
        wanted = list(enumerate((escape_controls(row.removesuffix("\r")) for row in rows), 1))
        shown = [(getattr(line, side), line.text) for line in file.lines if getattr(line, side)]
        assert shown == wanted, f"the {side} lines differ"
    with redirect_stdout(out := io.TextIOWrapper(io.BytesIO(), "utf-8")):
        chat.show(diff)
    out.seek(0)
    assert "\x1b" not in out.read(), "an escape was let through"
    return True

"""The conversation in a real terminal that wraps its rows again when it gets narrower."""

import shutil
import subprocess

import pytest

from support.harness import COMMAND, until
from support.peers import missing

pytestmark = pytest.mark.interop


def test_narrowing_leaves_no_piece_of_the_draft_and_erases_nothing_else(harness):
    program = shutil.which("tmux") or missing("tmux is not installed")

    def tmux(*words):
        command = [program, "-u", "-S", harness.root / "tmux", *words]
        options = {"cwd": harness.workspace, "env": harness.env, "text": True}
        return subprocess.check_output(command, **options)

    def screen():
        return tmux("capture-pane", "-pJ", "-S", "-50")

    # The screen is filled first, since tmux moves whatever reaches its top into the scrollback.
    start = ["sh", "-c", 'seq 40; exec "$@"', "-", COMMAND, "-m", harness.script(["Hello."])]
    tmux("new", "-d", "-x", "120", "-y", "30", *start, "Hi you")
    harness.stack.callback(tmux, "kill-server")
    until(lambda: "Hello." in screen() and "Working" not in screen())
    tmux("send", "-l", "word " * 50)
    for columns in (120, 60, 120, 50):
        tmux("resize-window", "-x", str(columns))
        first_row = f"\n{('> ' + 'word ' * 50)[:columns].rstrip()}\n  "
        until(lambda row=first_row: row in screen().replace(" \n", "\n"))
    assert screen().count("> word") == 1 and "> Hi you\n\nHello.\n\n> word" in screen()

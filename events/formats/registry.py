"""The formats of other agents' histories. A file is recognised by its content."""

from pathlib import Path
from typing import BinaryIO

from wakeline.events.formats import claude, opencode
from wakeline.events.formats.codex import rollout
from wakeline.events.formats.transcript import Transcript

# They are tried in this order. Claude Code's rows are the least distinct, so it comes last.
FORMATS = (
    opencode.FORMAT,
    rollout.FORMAT,
    claude.FORMAT,
)


def recognise(file: BinaryIO, path: Path, live: bool) -> Transcript | None:
    # Only Codex compresses its histories.
    for format_ in (rollout.FORMAT,) if path.suffix == ".zst" else FORMATS:
        file.seek(0)
        if transcript := format_.recognise(file, path, live):
            return transcript
    return None


def title_of(name: str) -> str | None:
    return next((format_.title for format_ in FORMATS if format_.name == name), None)

"""The formats of other agents' histories. A file is recognised by its content."""

from pathlib import Path
from typing import BinaryIO

from wakeline.events.formats import claude, copilot, gemini, opencode, pi
from wakeline.events.formats.codex import rollout
from wakeline.events.formats.transcript import Purpose, Transcript

# They are tried in this order. Claude Code's rows are the least distinct, so it comes last.
FORMATS = (
    opencode.FORMAT,
    gemini.FORMAT,
    pi.FORMAT,
    copilot.FORMAT,
    rollout.FORMAT,
    claude.FORMAT,
)


def recognise(
    file: BinaryIO, path: Path, live: bool, purpose: Purpose | None = None
) -> Transcript | None:
    file.seek(0)
    start = b"\n" + file.read(4096)
    likely = [one for one in FORMATS if one.signature and b"\n" + one.signature in start]
    # Only Codex compresses its histories.
    for format_ in (rollout.FORMAT,) if path.suffix == ".zst" else (*likely, *FORMATS):
        file.seek(0)
        if transcript := format_.recognise(file, path, live):
            faster = format_.faster
            return faster(path, transcript, purpose) if faster and purpose else transcript
    return None


def lists_document(path: Path) -> bool:
    return any(format_.lists_document(path) for format_ in FORMATS if format_.lists_document)


def children_of(path: Path, session_id: str) -> list[Path]:
    finders = (format_.children for format_ in FORMATS if format_.children)
    return [child for find in finders for child in find(path, session_id)]


def title_of(name: str) -> str | None:
    return next((format_.title for format_ in FORMATS if format_.name == name), None)

"""What a person is shown at a `human` node. It is stored beside the log before the question."""

import re
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path

import msgspec
from msgspec import Struct

from wakeline.events import disk, jsontext, storage
from wakeline.runtime.snapshots.patches import ChangedFile
from wakeline.tools.builtin.nodes import Question

_FOLDER = "reviews"


class Check(Struct):
    ok: bool
    text: str


class Review(Struct, kw_only=True):
    question: str
    files: list[ChangedFile] = []
    diff: str = ""
    checks: list[Check] = []  # the results of the gates
    reports: list[str] = []  # what the tasks said of their work
    message: str | None = None  # of the commit that follows an approval
    left_out: list[str] = []  # changed, but not to be committed; a folder ends in a slash
    notices: list[str] = []
    can_revise: bool = False


def store(log: Path, review: Review) -> str:
    """Return the file's name, which is the digest of its content."""
    content = jsontext.encode(review)
    disk.make_private_dirs(folder := log.parent / _FOLDER)
    disk.write_private(folder / (name := _name_of(content)), content)
    return name


def load(log: Path, asked: Question) -> Review:
    """If the file is missing or was edited, the review says so and has no diff."""
    try:
        if not re.fullmatch(r"\w+\.json", name := asked.review or ""):
            raise ValueError("the question names no file")
        if (source := storage.files_of(log)) and not (log.parent / _FOLDER / name).exists():
            source.fetch_files(log, f"{_FOLDER}/{name}")
        with disk.open_regular(log.parent / _FOLDER / name) as file:
            content = file.read()
        if _name_of(content) != name:
            raise ValueError(f"{name} was changed")
        return msgspec.convert(jsontext.decode(content), Review)
    except (OSError, ValueError, msgspec.MsgspecError) as error:
        notice = f"The diff cannot be shown ({error}). Look at the files before you approve."
        return Review(
            question=asked.question,
            reports=[asked.context] if asked.context else [],
            notices=[notice],
            can_revise=asked.can_revise,
        )


def as_text(log: Path, asked: Question) -> str:
    review = load(log, asked)
    return "\n".join([*rows_of(review), review.question])


def rows_of(review: Review) -> Iterator[str]:
    """Yield all but the question. The diff comes first, so that the results stay in view."""
    yield from review.diff.split("\n")[:-1]
    if review.diff:
        yield ""
    for report in review.reports:
        yield _indented(report)
    for check in review.checks:
        yield _indented(f"{'✓' if check.ok else '✗'} {check.text}")
    added, removed = (sum(f.added for f in review.files), sum(f.removed for f in review.files))
    if count := len(review.files):
        yield f"{count:,} {'file' if count == 1 else 'files'} changed, +{added:,} -{removed:,}"
    if review.left_out:
        more = f" and {len(review.left_out) - 20:,} more" if review.left_out[20:] else ""
        yield _indented(f"left out: {', '.join(review.left_out[:20])}{more}")
    if review.message:
        yield _indented(f"commit message: {review.message}")
    yield from (_indented(f"! {notice}") for notice in review.notices)


def _indented(text: str) -> str:
    return re.sub(r"\n(?=.)", "\n    ", text.strip())


def _name_of(content: bytes) -> str:
    return f"{sha256(content).hexdigest()[:32]}.json"

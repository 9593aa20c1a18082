"""Infers which recorded edit wrote each line, by finding the edit's text in the file as it is now.

Text that could stand in several places is given to no edit: a gap is better than a wrong author.
"""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from wakeline.replay.blame.edits import RecordedEdit, Replacement

MOST_LINES = 20_000  # Matching takes quadratic time at worst.
_DISTINCT = 12  # letters and digits, from which a run of lines is unlikely to match by chance


def authors(
    edits: Sequence[RecordedEdit], lines: list[str], committed: Sequence[float]
) -> list[RecordedEdit | None]:
    """`edits` has the oldest first. `committed` has each line's commit time, in milliseconds."""
    found: list[RecordedEdit | None] = [None] * len(lines)
    text, matcher = "".join(f"{line}\n" for line in lines), SequenceMatcher(None, b=lines)
    for edit in edits:
        for number in _written_by(edit.replacement, text, matcher):
            # A file that is written whole repeats the lines that it had before.
            is_repeated = edit.replacement.old is None and found[number] is not None
            if committed[number] >= edit.site.time and not is_repeated:
                found[number] = edit
    return found


def _written_by(edit: Replacement, text: str, matcher: SequenceMatcher[str]) -> Iterator[int]:
    new = edit.new.replace("\r\n", "\n")
    rows, old = _rows(new), _rows((edit.old or "").replace("\r\n", "\n"))
    if not 0 < len(rows) <= MOST_LINES or len(old) > MOST_LINES:
        return
    kept = SequenceMatcher(None, old, rows).get_matching_blocks()
    changed = set(range(len(rows))).difference(*(range(b, b + size) for _, b, size in kept))
    starts = [match.start() for match in re.finditer(re.escape(new), text)]
    if len(starts) == 1 or (starts and edit.everywhere):
        line, counted = 0, 0
        for start in starts:
            line, counted = line + text.count("\n", counted, start), start
            yield from (line + row for row in changed)
    elif not starts:  # It has been edited since, so only runs of its lines are left.
        matcher.set_seq1(rows)
        for at, line, size in matcher.get_matching_blocks():
            run = "".join(f"{row}\n" for row in rows[at : at + size])
            is_distinct = sum(map(str.isalnum, run)) >= _DISTINCT
            if is_distinct and (edit.old is None or text.count(run) == 1):
                yield from (line + n for n in range(size) if at + n in changed)


def _rows(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []

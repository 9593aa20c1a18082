"""Shows the model the lines that made an `edit` fail, so that it need not read the file again."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from wakeline.events.secrets.stream import NOTE

Mask = Callable[[str], str]

MOST_MATCHES = 10
_MATCH_LINES = 4  # for each match, with the line before it
_NEAREST_LINES = 20
_MASKED_CHARS, _SHOWN_CHARS = 4_000, 200  # of a line; it is masked before it is cut for good
# These bound the time of a search for the nearest text.
_SEARCHED_CHARS = 4 << 20  # of the file
_COMPARED_CHARS = 2_000  # of `old_string`, and of each candidate
_COMPARED_TOKENS = 300
_ANCHORS, _PLACES, _FINALISTS = 12, 25, 5

_TOKEN = re.compile(r"[^\W_]+|\S")


def matches(text: str, found: Sequence[re.Match[str]], mask: Mask) -> str:
    """Show each match between its neighbouring lines. One more than the most means "and more"."""
    spans: list[list[int]] = []  # the offset, the first line and the last line of each excerpt
    starts: dict[int, None] = {}
    line, counted = 1, 0
    for match in found[:MOST_MATCHES]:
        line, counted = line + text.count("\n", counted, match.start()), match.start()
        starts[line] = None
        first = max(line - 1, 1)
        last = min(line + match[0].rstrip("\n").count("\n") + 1, first + _MATCH_LINES - 1)
        if spans and first <= spans[-1][2] + 1:
            spans[-1][2] = last
        else:
            spans.append([_line_start(text, counted, line - first), first, last])
    more = " and later ones" if len(found) > MOST_MATCHES else ""
    where = f"line{'s' if len(starts) > 1 else ''} {', '.join(map(str, starts))}{more}"
    excerpts = [(first, [*islice(_lines(text, at), last - first + 1)]) for at, first, last in spans]
    return _shown(f"The matches start on {where}:", excerpts, mask)


def nearest(text: str, wanted: str, mask: Mask) -> str:
    """Show the lines that are most like `wanted`. It is empty if none have half of its words."""
    text, wanted_lines = text[:_SEARCHED_CHARS], re.split(r"\r?\n", wanted.strip("\r\n"))
    if (start := _best_start(text, wanted_lines)) is None:
        return ""
    lines = list(islice(_lines(text, start), len(wanted_lines)))
    first = text.count("\n", 0, start) + 1
    if "".join(wanted.split()) in "".join("".join(lines).split()):
        heading = "The nearest text differs only in white space:"
    else:
        heading = "The nearest text is:"
    skipped = 0
    if len(lines) > _NEAREST_LINES:
        pairs = enumerate(zip(wanted_lines, lines, strict=False))
        differing = next((n for n, (a, b) in pairs if not (a == b if n else b.endswith(a))), 0)
        skipped = max(min(differing - 3, len(lines) - _NEAREST_LINES), 0)
    return _shown(heading, [(first + skipped, lines[skipped : skipped + _NEAREST_LINES])], mask)


def _best_start(text: str, wanted_lines: list[str]) -> int | None:
    """Only the places that share a line or a word with the wanted text are compared with it."""
    from difflib import SequenceMatcher

    wanted = _tokens("\n".join(wanted_lines))
    matcher, rough = SequenceMatcher(b=wanted, autojunk=False), {}
    compared = "\n".join(wanted_lines)[:_COMPARED_CHARS].split("\n")

    def load(start: int) -> None:
        lines = text[start : start + _COMPARED_CHARS].split("\n")
        matcher.set_seq1(_tokens("\n".join(lines[: len(compared)])))

    for start in sorted(set(_candidates(text, compared))):
        load(start)
        rough[start] = matcher.quick_ratio()
    best, best_ratio = None, 0.0
    for start in sorted(rough, key=lambda start: -rough[start])[:_FINALISTS]:
        load(start)
        shared = sum(len("".join(wanted[b : b + n])) for _, b, n in matcher.get_matching_blocks())
        if 2 * shared >= len("".join(wanted)) and matcher.ratio() > best_ratio:
            best, best_ratio = start, matcher.ratio()
    return best


def _candidates(text: str, wanted_lines: list[str]) -> Iterator[int]:
    """Yield where the wanted text would start, going by its longest lines and its longest words."""
    rows = list(enumerate(wanted_lines))[::-1]  # so that the first line with an anchor wins
    lines = {line.strip(): row for row, line in rows if line.strip()}
    words = {word: row for row, line in rows for word in re.findall(r"[^\W_]+", line)}
    for anchors in (lines, words):
        for anchor in sorted(anchors, key=len, reverse=True)[:_ANCHORS]:
            at = 0
            for _ in range(_PLACES):
                if (at := text.find(anchor, at)) < 0:
                    break
                yield _line_start(text, at, anchors[anchor])
                at = text.find("\n", at) + 1 or len(text)


def _tokens(text: str) -> list[str]:
    return _TOKEN.findall(text[:_COMPARED_CHARS])[:_COMPARED_TOKENS]


def _line_start(text: str, at: int, lines_back: int) -> int:
    for _ in range(lines_back + 1):
        if (at := text.rfind("\n", 0, at)) < 0:
            break
    return at + 1


def _lines(text: str, start: int) -> Iterator[str]:
    while start < len(text):
        end = text.find("\n", start) + 1 or len(text)
        line = text[start : min(end, start + _MASKED_CHARS)].removesuffix("\n").removesuffix("\r")
        yield line if end - start <= _MASKED_CHARS else f"{line} [...]"
        start = end


def _shown(heading: str, excerpts: list[tuple[int, list[str]]], mask: Mask) -> str:
    """The lines are numbered and masked as `read` does it."""
    parts, is_masked = [], False
    for first, lines in excerpts:
        text = "\n".join(lines).encode(errors="surrogateescape").decode(errors="replace")
        masked = mask(text)
        is_masked |= masked != text
        rows = (
            f"{number}\t{line[:_SHOWN_CHARS]}{' [...]' if len(line) > _SHOWN_CHARS else ''}"
            for number, line in enumerate(masked.split("\n"), first)
        )
        parts.append("\n".join(rows))
    return "\n".join([heading, "\n...\n".join(parts), *([NOTE] if is_masked else [])])

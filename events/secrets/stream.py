"""Masks known secrets in output that arrives in pieces."""

import codecs
from collections.abc import Callable

from wakeline.events.secrets.masker import MASK, Masker, without_colour

NOTE = (
    f"[Secret values from protected files such as .env are shown here as {MASK}. The files still"
    f" hold the real values, and programs can load them. Do not write {MASK} into a file.]"
)
_BLOCK = 64 * 1024  # Output is masked in blocks of about this many characters.

Write = Callable[[bytes], None]


class MaskedStream:
    """It takes constant memory. Bytes that are no secret pass unchanged."""

    def __init__(self, sink: Write, masker: Callable[[], Masker], is_live: bool = False) -> None:
        """A live stream passes on what it can at once. Any other waits for a whole block."""
        self._is_live = is_live
        self._sink = sink
        self._masker = masker
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._held = ""
        self._masked = False
        self._ends_line = True

    def write(self, data: bytes) -> None:
        self._held += self._decoder.decode(data)
        if len(self._held) < (1 if self._is_live else _BLOCK):
            return
        masker = self._masker()
        # No secret spans lines, because each line of a long value is a secret of its own.
        cut = self._held.rfind("\n") + 1
        if not cut and masker:
            self._held = without_colour(self._held)
            cut = _safe_cut(self._held, masker)
        elif not masker and (self._is_live or not cut):
            cut = len(self._held)
        ready, self._held = self._held[:cut], self._held[cut:]
        self._send(ready, masker)

    def close(self) -> None:
        if rest := self._held + self._decoder.decode(b"", final=True):
            self._send(rest, self._masker())
        if self._masked:
            self._sink(f"{NOTE}\n".encode() if self._ends_line else f"\n{NOTE}\n".encode())

    def _send(self, text: str, masker: Masker) -> None:
        masked = masker.mask(text) if masker else text
        self._masked |= masked != text
        if not masked:
            return
        self._ends_line = masked.endswith("\n")
        self._sink(masked.encode(errors="surrogateescape"))


def _safe_cut(line: str, masker: Masker) -> int:
    """Return where an unfinished line can be split without splitting a secret."""
    cut = max(0, len(line) - masker.reach - 1)
    for span in masker.spans(line):
        if span.label_start < cut < span.end:
            cut = span.end
    return cut

"""Seals let anyone who kept a log's head hash detect edits to the log.

Each seal holds the SHA-256 of all decompressed bytes before it. Those include the earlier seals, so
the last one vouches for the whole log.
"""

from hashlib import sha256


class Chain:
    def __init__(self) -> None:
        self._hash = sha256()

    def add(self, line: bytes) -> None:
        self._hash.update(line)
        self._hash.update(b"\n")

    def add_text(self, text: bytes) -> None:
        """Add decompressed bytes as they are, with their newlines."""
        self._hash.update(text)

    @property
    def head(self) -> str:
        """The hash that a seal must hold if it is the next event."""
        return self._hash.hexdigest()

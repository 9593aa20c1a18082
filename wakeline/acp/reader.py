"""Keeps one line that Python cannot parse from ending the connection to the editor."""

import asyncio
import json
from typing import Any


class CheckedReader(asyncio.StreamReader):
    """The SDK answers invalid JSON with an error, but stops at a huge integer or at deep nesting.

    This gives it plainly invalid JSON in place of such a line.
    """

    def __init__(self, source: asyncio.StreamReader) -> None:
        super().__init__()
        self._source = source

    async def readuntil(self, separator: Any = b"\n") -> bytes:
        parts = [b""]
        while not parts[-1].endswith(separator):
            try:
                parts.append(await self._source.readuntil(separator))
            except asyncio.LimitOverrunError as error:
                parts.append(await self._source.readexactly(error.consumed))
            except asyncio.IncompleteReadError as error:
                parts.append(error.partial)
                break
        if (line := b"".join(parts)).strip():
            try:
                json.loads(line)
            except (ValueError, RecursionError):
                return b"{\n"
        return line

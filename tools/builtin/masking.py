"""Keeps the secrets of files such as `.env` out of what the file tools show.

A program may have copied them into any file, such as its log.
"""

import os
import time
from collections.abc import Callable

from wakeline.events.secrets import MASK, Masker
from wakeline.tools.contract import ToolError
from wakeline.tools.system.files import Files
from wakeline.tools.system.secretfiles import SecretFiles

ADVICE = (
    f"{MASK} stands for a value that is kept from you. Use edit on the text around it, and leave "
    f"{MASK} out of both old_string and new_string."
)
_SEARCH_EVERY = 30  # seconds, since the user or another session may add a file at any time


class FileMasking:
    def __init__(self, secrets: SecretFiles, files: Files) -> None:
        self._secrets = secrets
        self._files = files
        self._next_search = 0.0

    def expire(self) -> None:
        """Search all the folders at the next use, because new secret files may have appeared."""
        self._next_search = 0.0

    def mask_for(self, name: str) -> Callable[[str], str]:
        """Return the function that masks the text of a call that named this path.

        A call that names a protected file was approved for it, so it gets the text as it is.
        """
        files = self._files
        paths = (str(files.resolve(name)), os.path.normpath(files.cwd / name))
        if any(map(files.is_protected, paths)) or not (masker := self._masker()):
            return lambda text: text
        return masker.mask

    def check_change(self, before: str | None, after: str) -> None:
        """Refuse a change that puts the mask in the place of a real value."""
        if not before or MASK not in after:
            return
        new_lines = set(after.splitlines()) - set(before.splitlines())
        masker = self._masker()
        had, has = (len(list(masker.spans(text))) for text in (before, after))
        if has < had and any(MASK in line for line in new_lines):
            raise ToolError(f"Nothing was written, since a real value would be lost. {ADVICE}")

    def _masker(self) -> Masker:
        if time.monotonic() < self._next_search:
            return self._secrets.last_masker()
        self._next_search = time.monotonic() + _SEARCH_EVERY
        return self._secrets.masker()

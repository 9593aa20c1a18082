"""Reads the content blocks of an editor's prompt."""

import os
import re
from base64 import b64decode
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from acp import schema

from wakeline.acp.content import fenced
from wakeline.events import imagefiles, jsontext
from wakeline.events.errors import UsageError
from wakeline.runtime.calls.mentions import Mention

Block = (
    schema.TextContentBlock
    | schema.ImageContentBlock
    | schema.AudioContentBlock
    | schema.ResourceContentBlock
    | schema.EmbeddedResourceContentBlock
)
_FILE_URI = re.compile(r"file://(?:localhost)?(/[^?#]*)[^#]*(?:#(.*))?", re.DOTALL | re.IGNORECASE)
_LINES = re.compile(r"L([1-9][0-9]{0,8})(?:[:-]L?([0-9]{1,9}))?")


class Prompt:
    """Raises `UsageError` if a block cannot be used, so that no part is sent without the rest."""

    def __init__(self, blocks: Sequence[Block], cwd: Path) -> None:
        self._cwd = cwd
        self.files: list[Mention] = []
        self.images: list[bytes] = []
        self.text = ""
        for block in blocks:
            part = jsontext.well_formed(self._read(block))
            is_joined = self.text[-1:].isspace() or part[:1].isspace() or not part
            self.text += part if is_joined else f" {part}"
        self.text = self.text.strip()
        if not (self.text or self.images):
            raise UsageError("the prompt is empty")

    def _read(self, block: Block) -> str:
        """Return the text that stands for the block."""
        match block:
            case schema.TextContentBlock():
                return block.text
            case schema.ImageContentBlock():
                return self._image(block.data)
            case schema.ResourceContentBlock():
                return self._file(block.uri, None) or block.uri
            case schema.EmbeddedResourceContentBlock(resource=resource):
                if isinstance(resource, schema.TextResourceContents):
                    mention = self._file(resource.uri, resource.text)
                    return mention or f"\n{resource.uri}:\n{fenced(resource.text)}\n"
                return self._file(resource.uri, None) or self._image(resource.blob)
        raise UsageError("a prompt may have text, images and files, but no audio")

    def _image(self, encoded: str) -> str:
        name = f"image {len(self.images) + 1} of the prompt"
        try:
            data = b64decode("".join(encoded.split()), validate=True)
        except ValueError:
            raise UsageError(f"{name} is not in base64") from None
        try:
            self.images.append(imagefiles.fit(data, name).data)
        except imagefiles.BadImage as error:
            raise UsageError(str(error)) from None
        return ""

    def _file(self, uri: str, text: str | None) -> str | None:
        """Return None if the URI names no local file. A folder is only named."""
        found = _FILE_URI.fullmatch(uri)
        if found is None or "\0" in (written := unquote(found[1])):
            return None
        path, lines = Path(written), None
        # The editor may reach the folder through a link. Inside it, the name stays as it is given.
        top = next((one for one in reversed(path.parents) if _is_same(one, self._cwd)), None)
        name = str(path.relative_to(top) if top else path)
        if numbers := _LINES.fullmatch(found[2] or ""):
            lines = range(int(numbers[1]), int(numbers[2] or numbers[1]) + 1) or None
        if not os.path.isdir(path):
            self.files.append(Mention(f"./{name}" if name.startswith("~") else name, lines, text))
        return f"@{name}:{lines[0]}-{lines[-1]}" if lines else f"@{name}"


def _is_same(folder: Path, real: Path) -> bool:
    return os.path.realpath(folder) == str(real)

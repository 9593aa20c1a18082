"""Images are stored beside the sessions, under their hashes, where dsh keeps them too."""

import re
from contextlib import suppress
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from typing import Any

from wakeline.events import disk
from wakeline.events.errors import WakelineError
from wakeline.events.messages import Image
from wakeline.events.store import Store

MAX_BYTES = 20 * 1024 * 1024  # the most that dsh accepts
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF")


def save(store: Store, data: bytes, name: str | None) -> Image:
    """Store an image durably, and give the block that refers to it."""
    import PIL.Image

    if len(data) > MAX_BYTES:
        raise WakelineError(f"the image is over the limit of {MAX_BYTES >> 20} MiB")
    try:
        image = PIL.Image.open(BytesIO(data), formats=_FORMATS)
    except (OSError, PIL.Image.DecompressionBombError):
        raise WakelineError("the image is not a readable PNG, JPEG, WebP or GIF") from None
    path = _path(store, digest := sha256(data).hexdigest())
    disk.make_private_dirs(path.parent)
    disk.write_private(path, data)
    facts = {"attachmentId": f"sha256:{digest}", "mediaType": image.get_format_mimetype()}
    size = {"bytes": len(data), "width": image.width, "height": image.height}
    return Image(facts | size | ({"name": name} if name else {}))


def load(store: Store | None, attachment: Any) -> bytes | None:
    """None if the image is not in this store."""
    with suppress(OSError, TypeError, KeyError):
        if store and (found := re.fullmatch(r"sha256:([0-9a-f]{64})", attachment["attachmentId"])):
            return _path(store, found[1]).read_bytes()
    return None


def _path(store: Store, digest: str) -> Path:
    return store.root.parent / "attachments" / "v1" / "objects" / digest[:2] / digest

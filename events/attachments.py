"""Images are stored beside the sessions, under their hashes, where dsh keeps them too."""

import os
import re
from base64 import b64encode
from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import msgspec

from wakeline.events import disk, imagefiles, storage
from wakeline.events.messages import Image, Message, Record
from wakeline.events.store import Store

ID = r"sha256:([0-9a-f]{64})"


class Attachment(Record, frozen=True):
    """What a log says about an image."""

    attachment_id: str = ""
    media_type: str = ""
    bytes: int = 0
    width: int = 0
    height: int = 0
    name: str | None = None

    @property
    def digest(self) -> str | None:
        found = re.fullmatch(ID, self.attachment_id)
        return found[1] if found else None

    @property
    def label(self) -> str:
        """Such as `image shot.png, 800x600`."""
        name = " ".join((self.name or "").split())[:100]
        size = f", {self.width}x{self.height}" if self.width and self.height else ""
        return f"image {name}".rstrip() + size


def of(image: Image) -> Attachment:
    """A block of another shape gives an attachment that no store has."""
    try:
        return msgspec.convert(image.attachment, Attachment)
    except msgspec.ValidationError:
        return Attachment()


def in_message(message: Message) -> tuple[Attachment, ...]:
    return tuple(map(of, message.images))


def with_labels(message: Message) -> str:
    """A message's text, and a line for each of its images."""
    labels = (f"[{attachment.label}]" for attachment in in_message(message))
    return "\n".join(filter(None, [message.text, *labels]))


def save(store: Store, data: bytes, name: str | None) -> Image:
    """Store an image durably, scaled down if it is large, and give the block that refers to it."""
    data, (width, height), *_ = imagefiles.fit(data, name)
    kind, id_ = imagefiles.media_type(data) or "", f"sha256:{write(store, data)}"
    return Image(msgspec.to_builtins(Attachment(id_, kind, len(data), width, height, name or None)))


def load(store: Store | None, attachment: Attachment) -> bytes | None:
    """None if this store has no intact image with that hash."""
    if store and (digest := attachment.digest) and is_stored(store, digest):
        with suppress(OSError), disk.open_regular(path_of(store, digest)) as file:
            data = file.read(imagefiles.MAX_FILE_BYTES + 1)
            if sha256(data).hexdigest() == digest and imagefiles.media_type(data):
                return data
    return None


def is_stored(store: Store, digest: str) -> bool:
    path = path_of(store, digest)
    if (source := storage.files_of(store.root)) and not os.path.isfile(path):
        source.fetch_attachment(digest)
    return os.path.isfile(path)


def data_url(data: bytes) -> str:
    """The type comes from the bytes, since a log could name any."""
    return f"data:{imagefiles.media_type(data)};base64,{b64encode(data).decode()}"


def copy(wanted: Iterable[Attachment], source: Store, target: Store) -> list[Attachment]:
    """Put images into another store. Returns those that neither store has."""
    missing = []
    for attachment in wanted:
        if data := load(source, attachment):
            write(target, data)
        elif load(target, attachment) is None:
            missing.append(attachment)
    return missing


def folder_of(store: Store) -> Path:
    return store.root.parent / "attachments" / "v1" / "objects"


def path_of(store: Store, digest: str) -> Path:
    return folder_of(store) / digest[:2] / digest


def write(store: Store, data: bytes) -> str:
    """An image that is there already is written again, so that `clean` sees that it is in use."""
    path = path_of(store, digest := sha256(data).hexdigest())
    disk.make_private_dirs(path.parent)
    disk.write_atomically(path, data, 0o400)
    return digest

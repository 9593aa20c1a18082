"""Takes the images that a client wants to attach to a message."""

from collections.abc import Iterable

from msgspec import Struct

from wakeline.events import attachments, imagefiles
from wakeline.events.errors import UsageError
from wakeline.events.messages import Image
from wakeline.events.store import Store

PATH = "/images"
MOST = 50  # in a message; a request to a model holds no more


class Uploaded(Struct, forbid_unknown_fields=True):
    id: str
    name: str | None = None


def save(store: Store, data: bytes, name: str | None) -> Uploaded:
    try:
        stored = attachments.of(attachments.save(store, data, name))
    except imagefiles.BadImage as error:
        raise UsageError(str(error)) from None
    return Uploaded(stored.attachment_id, stored.name)


def blocks(store: Store, uploaded: Iterable[Uploaded]) -> list[Image]:
    """Each image is stored again, so that `clean` sees that it is in use."""
    found = []
    for image in uploaded:
        if not (data := attachments.load(store, attachments.Attachment(image.id))):
            raise UsageError(f"{image.name or image.id!r} is not stored here; attach it again")
        found.append(attachments.save(store, data, image.name))
    return found

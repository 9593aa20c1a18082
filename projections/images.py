"""Which images a log refers to, and which of those on the surface a request has room for."""

from typing import ClassVar

from msgspec.structs import replace

from wakeline.events import attachments
from wakeline.events import vocabulary as v
from wakeline.events.attachments import Attachment
from wakeline.events.messages import Image, Message, WithheldImage


class LoggedImages:
    """Whatever copies a log must copy these too."""

    READS: ClassVar[tuple[type[v.Payload], ...]] = (*v.SURFACE_PAYLOADS, v.InboxSpliced)

    def __init__(self) -> None:
        self.by_id: dict[str, Attachment] = {}

    def apply(self, event: v.Event) -> None:
        data = event.data
        queued = data.inserted if isinstance(data, v.InboxSpliced) else ()
        for message in (data.message,) if isinstance(data, v.SURFACE_PAYLOADS) else queued:
            for block in message.content:
                if type(block) is Image:
                    attachment = attachments.of(block)
                    self.by_id.setdefault(attachment.attachment_id, attachment)


class ImageQuota:
    """Keeps the images of a request within a provider's limits, by withholding the oldest.

    Withholding one changes the request's prefix and so spoils the prompt cache. Therefore the
    images that the model has already seen are cut to half of the limits at once.
    """

    def __init__(self) -> None:
        self.limits: tuple[int | None, int | None] = (None, None)  # a count, and bytes
        self.withheld: dict[int, int] = {}  # how many of a message's first images, by its seq
        self._sizes: dict[int, list[int]] = {}  # of each message's images, by its seq
        self._last_reply = -1

    @property
    def has_vision(self) -> bool:
        return self.limits[0] != 0

    def add(self, seq: int, message: Message) -> set[int]:
        """Returns the seqs of the messages that now show fewer images."""
        if message.role == "assistant":
            self._last_reply = seq
        elif message.images:
            self._sizes[seq] = [max(one.bytes, 0) for one in attachments.in_message(message)]
            return self._enforce()
        return set()

    def remove(self, seq: int) -> None:
        self._sizes.pop(seq, None)
        self.withheld.pop(seq, None)

    def set_limits(self, options: v.WireOptions) -> set[int]:
        """Returns the seqs of the messages that may look different now."""
        limits = (options.max_images, options.max_image_bytes)
        if limits == self.limits:
            return set()
        before, self.withheld, self.limits = self.withheld, {}, limits
        return self._enforce() | before.keys()

    def shown(self, seq: int, message: Message) -> Message:
        if not (count := self.withheld.get(seq)):
            return message
        content = list(message.content)
        for at in [at for at, block in enumerate(content) if type(block) is Image][:count]:
            image = content[at]
            assert isinstance(image, Image)
            content[at] = WithheldImage(image.attachment, "quota" if self.has_vision else "vision")
        return replace(message, content=tuple(content))

    def _enforce(self) -> set[int]:
        sent = [
            (seq, size)
            for seq, sizes in self._sizes.items()
            for size in sizes[self.withheld.get(seq, 0) :]
        ]
        count, total, changed = len(sent), sum(size for _, size in sent), set[int]()
        for seq, size in sent:
            factor = 2 if changed and seq < self._last_reply else 1
            if self._allows(count * factor, total * factor):
                break
            self.withheld[seq] = self.withheld.get(seq, 0) + 1
            count, total = count - 1, total - size
            changed.add(seq)
        return changed

    def _allows(self, *amounts: int) -> bool:
        pairs = zip(amounts, self.limits, strict=True)
        return all(limit is None or amount <= limit for amount, limit in pairs)

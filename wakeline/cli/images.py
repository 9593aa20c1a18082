"""Adds the files of `--image` to a prompt."""

from collections.abc import Sequence
from pathlib import Path

from wakeline.cli import terminal
from wakeline.events import attachments, disk, imagefiles
from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError
from wakeline.events.messages import Source
from wakeline.events.store import Store
from wakeline.tools.system.files import spelt


def with_images(
    text: str | None, files: Sequence[Path] | None, log: Path | None = None
) -> str | v.UserMessage | None:
    """Check every file, and then store them beside `log`, or in the default store."""
    if not files:
        return text
    store, checked = Store.around(log) if log else Store(), [read_image(path) for path in files]
    images = (
        attachments.save(store, data, spelt(path.name))
        for path, data in zip(files, checked, strict=True)
    )
    return v.UserMessage.of(text or "", Source("user"), images)


def read_image(path: Path) -> bytes:
    name = f"--image {spelt(str(path))}"
    try:
        with disk.open_regular(path.expanduser()) as file:
            image = imagefiles.fit(file.read(imagefiles.MAX_FILE_BYTES + 1), name)
    except OSError as error:
        raise UsageError(f"{name}: {error.strerror}") from None
    except imagefiles.BadImage as error:
        raise UsageError(str(error)) from None
    if image.size != image.original_size:
        terminal.note(f"{name} is scaled down to {image.size[0]}x{image.size[1]}", "dim")
    if image.was_animated:
        terminal.note(f"{name} is animated, and only its first frame is sent", "dim")
    return image.data

"""`read_image`: shows the model an image file."""

import os

from msgspec import Struct

from wakeline.events import imagefiles
from wakeline.tools.contract import Arguments, Context, FilePath, Tool, reading
from wakeline.tools.system.threads import in_thread


class ReadImageArguments(Arguments, frozen=True):
    file_path: FilePath


class ImageRead(Struct, frozen=True, omit_defaults=True):
    path: str
    width: int  # of what the model gets
    height: int
    scaled_from: tuple[int, int] | None = None
    first_frame: bool = False  # of an animation


async def _run(args: ReadImageArguments, context: Context) -> ImageRead:
    path = context.files.resolve(args.file_path)
    name = context.files.display(path)
    with context.files.open(path) as file:
        data = file.read(imagefiles.MAX_FILE_BYTES + 1)
    image = await in_thread(lambda _: imagefiles.fit(data, name))
    context.attach(image.data, os.path.basename(name))
    original = None if image.original_size == image.size else image.original_size
    return ImageRead(name, *image.size, original, image.was_animated)


def _render(image: ImageRead) -> str:
    parts = [f"{image.path}: {image.width}x{image.height} pixels"]
    if image.scaled_from:
        width, height = image.scaled_from
        parts.append(f"scaled down from {width}x{height}")
    if image.first_frame:
        parts.append("the first frame of an animation")
    return ", ".join(parts)


READ_IMAGE = Tool(
    "read_image",
    "Look at a PNG, JPEG, WebP or GIF file, such as a screenshot. A large one is scaled down; to "
    "see fine detail, crop it with a command first.",
    ReadImageArguments,
    ImageRead,
    _run,
    _render,
    effect="read",
    group="read",
    needs=lambda args, files: reading(files, args.file_path),
    follows="read",
)

"""Checks that an image is refused with the cause, or becomes one that is within the limits."""

import zlib
from functools import cache
from pathlib import Path
from random import Random

import PIL.Image

from benchmarks.fuzzing import mutations
from tests.support.images import opened, picture, saved
from wakeline.events import imagefiles

_WORDS = (b"\0", b"\xff", b"\0\0\0\0", b"\xff\xff\xff\x7f", b"\x10\0", b"\xff\xd9", b"IEND")


def case(random: Random, _: Path) -> bool:
    data = random.choice(_seeds())
    if random.random() < 0.3:
        data = mutations.spliced(random, data, _WORDS)
    else:
        for _ in range(random.randint(1, 3)):
            data = mutations.flipped(random, data)
    if data.startswith(b"\x89PNG") and random.random() < 0.8:
        data = _with_right_checksums(data)
    try:
        fitted = imagefiles.fit(data)
    except imagefiles.BadImage:
        return False
    (image := opened(fitted.data)).load()
    assert image.size == fitted.size and max(image.size) <= imagefiles.MAX_SIDE
    assert len(fitted.data) <= imagefiles.MAX_BYTES and imagefiles.media_type(fitted.data)
    return True


def _with_right_checksums(png: bytes) -> bytes:
    """Otherwise nearly every mutation would be refused before it is decoded."""
    mended, at = bytearray(png), 8
    while (end := at + 8 + int.from_bytes(png[at : at + 4])) + 4 <= len(png):
        mended[end : end + 4] = zlib.crc32(png[at + 4 : end]).to_bytes(4)
        at = end + 4
    return bytes(mended)


@cache
def _seeds() -> list[bytes]:
    exif = PIL.Image.Exif()
    exif.update({0x0112: 6, 0x010F: "Maker", 0x011A: 72.0})  # It is turned by a quarter.
    frames = [PIL.Image.new("RGB", (9, 7), colour) for colour in ("red", "blue")]
    animated = {"save_all": True, "append_images": frames[1:]}
    return [
        *(picture(format=name, exif=exif) for name in ("PNG", "JPEG", "WEBP")),
        *(saved(frames[0], name, **animated) for name in ("PNG", "GIF", "WEBP", "MPO")),
        picture(1, (2100, 3), mode="P", transparency=1),
        picture(300, mode="I;16"),
        picture(0, format="JPEG", mode="CMYK", progressive=True),
    ]

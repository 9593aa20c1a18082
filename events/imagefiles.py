"""Checks an image file, and brings it into a form that every provider accepts."""

import re
import struct
import warnings
import zlib
from io import BytesIO
from typing import TYPE_CHECKING, NamedTuple

from wakeline.events.errors import WakelineError

if TYPE_CHECKING:
    from PIL.Image import Image as Pixels

MAX_FILE_BYTES = 20 * 1024 * 1024  # the most that dsh accepts
MAX_PIXELS = 80_000_000  # A small file can claim a size that would fill the memory.
MAX_SIDE = 2000  # Anthropic refuses a longer one in a request with more than 20 images.
MAX_BYTES = 2 * 1024 * 1024  # of the result; each image is uploaded again with every request

_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/webp": rb"(?s)RIFF....WEBP",
    "image/gif": rb"GIF8[79]a",
}
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF")
_PLAIN_MODES = ("1", "L", "LA", "P", "RGB", "RGBA")
_METADATA = ("exif", "xmp", "comment", "photoshop")  # They may tell where a photo was taken.
_PNG_DEPTH_AT = 24  # the offset of the byte that gives the bits per channel
_JPEG_QUALITIES = (85, 60, 30, 10)
_MAX_CHUNKS = 10_000  # of a PNG that are looked at for damage
_DECODING_ERRORS = (OSError, SyntaxError, ValueError, EOFError, IndexError, TypeError, struct.error)


class BadImage(WakelineError):
    pass


class Fitted(NamedTuple):
    data: bytes
    size: tuple[int, int]
    original_size: tuple[int, int]  # upright
    was_animated: bool


def media_type(data: bytes) -> str | None:
    """Tell the type from the first 12 bytes. None if it is not one that models take."""
    return next((name for name, start in _SIGNATURES.items() if re.match(start, data)), None)


def fit(data: bytes, name: str | None = None) -> Fitted:
    """Return one upright 8-bit frame, within the limits and without metadata. Raises `BadImage`.

    A file that is like that already keeps its bytes.
    """
    import PIL.Image

    name = name or "the image"
    if len(data) > MAX_FILE_BYTES:
        raise BadImage(f"{name} is over the limit of {MAX_FILE_BYTES >> 20} MiB for an image")
    if media_type(data) is None:
        raise BadImage(f"{name} is not a readable PNG, JPEG, WebP or GIF")
    if media_type(data) == "image/png":
        data = _without_damaged_extras(data)
    # Pillow warns of large images and of broken EXIF data, which are both handled here.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    try:
        image = PIL.Image.open(BytesIO(data), formats=_FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise PIL.Image.DecompressionBombError
        image.verify()  # This checks a PNG's checksums, and leaves the object unusable.
        return _fit(PIL.Image.open(BytesIO(data), formats=_FORMATS), data)
    except PIL.Image.DecompressionBombError:
        raise BadImage(f"{name} is over the limit of {MAX_PIXELS // 10**6} megapixels") from None
    except _DECODING_ERRORS:
        raise BadImage(f"{name} is damaged or cut short, so it cannot be decoded") from None


def _without_damaged_extras(png: bytes) -> bytes:
    """Drop each optional chunk whose checksum is wrong. Browsers skip it, but Pillow gives up."""
    kept, at = [png[:8]], 8
    while at + 12 <= len(png) and len(kept) < _MAX_CHUNKS:
        chunk = png[at : at + 12 + int.from_bytes(png[at : at + 4])]
        if at + len(chunk) == len(png):
            break
        at += len(chunk)
        is_optional = chunk[4:5].islower()
        is_damaged = is_optional and zlib.crc32(chunk[4:-4]) != int.from_bytes(chunk[-4:])
        kept.append(b"" if is_damaged else chunk)
    return b"".join([*kept, png[at:]])


def _fit(image: "Pixels", data: bytes) -> Fitted:
    from PIL import ImageOps

    has_frames = getattr(image, "is_animated", False)
    is_photo = media_type(data) == "image/jpeg"  # Its other frames are previews or depth maps.
    image.load()
    is_small = max(image.size) <= MAX_SIDE and len(data) <= MAX_BYTES
    if is_small and not has_frames and _is_plain(image, data):
        return Fitted(data, image.size, image.size, False)
    ImageOps.exif_transpose(image, in_place=True)
    original_size = image.size
    image = _in_eight_bits(image)
    image.thumbnail((MAX_SIDE, MAX_SIDE))
    image.info.clear()
    return Fitted(_encoded(image, is_photo), image.size, original_size, has_frames and not is_photo)


def _is_plain(image: "Pixels", data: bytes) -> bool:
    is_deep = image.format == "PNG" and data[_PNG_DEPTH_AT] > 8
    has_metadata = any(key in image.info for key in _METADATA) or getattr(image, "text", None)
    return image.mode in _PLAIN_MODES and not is_deep and not has_metadata


def _in_eight_bits(image: "Pixels") -> "Pixels":
    if image.mode.startswith("I"):  # A conversion would clip 16-bit grey to white.
        return image.point(lambda value: value / 257).convert("L")
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _encoded(image: "Pixels", is_photo: bool) -> bytes:
    """PNG keeps the text of a screenshot sharp, so JPEG is only for photos and large files."""
    import PIL.Image

    if not is_photo and len(data := _saved(image, "PNG")) <= MAX_BYTES:
        return data
    if image.mode == "RGBA":
        white = PIL.Image.new("RGBA", image.size, "white")
        image = PIL.Image.alpha_composite(white, image).convert("RGB")
    for quality in _JPEG_QUALITIES:
        if len(data := _saved(image, "JPEG", quality=quality)) <= MAX_BYTES:
            break
    return data


def _saved(image: "Pixels", format_: str, **options: int) -> bytes:
    image.save(buffer := BytesIO(), format_, **options)
    return buffer.getvalue()

import random
import struct
import zlib

import PIL.Image
import pytest
from PIL.PngImagePlugin import PngInfo

from support.images import opened, picture, saved
from wakeline.events import attachments, imagefiles
from wakeline.events.imagefiles import BadImage, fit
from wakeline.events.store import Store

FORMATS = ["PNG", "JPEG", "WEBP", "GIF"]


def noise(side, mode="RGB"):
    return PIL.Image.frombytes(mode, (side, side), random.Random(0).randbytes(side**2 * len(mode)))


def claiming(side):
    """A tiny PNG whose header says that it is huge."""
    data = picture()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


@pytest.mark.parametrize("format", FORMATS)
def test_a_small_image_keeps_its_bytes(format):
    data = picture(format=format)
    assert fit(data) == (data, (3, 2), (3, 2), False)


@pytest.mark.parametrize("format", FORMATS)
def test_the_reference_describes_the_scaled_copy(tmp_path, format):
    store = Store(tmp_path / "sessions")
    block = attachments.save(store, picture(size=(4000, 100), format=format), "wide.gif")
    data = attachments.load(store, attachment := attachments.of(block))
    image = opened(data)
    assert image.size == (attachment.width, attachment.height) == (2000, 50)
    assert (attachment.bytes, attachment.media_type) == (len(data), image.get_format_mimetype())
    assert image.convert("RGB").getpixel((9, 9))[0] > 250 and fit(data).data == data


def test_a_thin_image_keeps_a_pixel():
    assert fit(picture(size=(1, 9000))).size == (1, 2000)


def test_a_heavy_image_becomes_a_jpeg():
    data = fit(saved(noise(800, "RGBA"), compress_level=0)).data
    assert opened(data).format == "JPEG" and len(data) <= imagefiles.MAX_BYTES


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_a_photo_is_turned_upright_and_loses_its_metadata(format):
    image, exif = PIL.Image.new("RGB", (40, 20), "blue"), PIL.Image.Exif()
    image.paste("red", (0, 0, 20, 20))
    exif[0x0112], exif[0x010E] = 6, "taken at home"
    fitted = fit(saved(image, format, exif=exif))
    assert fitted.size == fitted.original_size == (20, 40) and b"at home" not in fitted.data
    assert opened(fitted.data).getpixel((10, 5))[0] > 200


def test_the_text_in_a_png_is_dropped_and_its_transparency_kept():
    (info := PngInfo()).add_text("Author", "a private name")
    data = fit(picture((1, 2, 3, 4), mode="RGBA", pnginfo=info)).data
    assert b"private" not in data and opened(data).getpixel((0, 0)) == (1, 2, 3, 4)


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP", "MPO"])
def test_only_the_first_frame_is_kept(format):
    more = [PIL.Image.new("RGB", (3, 2), "blue")]
    fitted = fit(picture(format=format, save_all=True, append_images=more))
    image = opened(fitted.data)
    assert getattr(image, "n_frames", 1) == 1 and image.convert("RGB").getpixel((0, 0))[0] > 200
    assert fitted.was_animated == (format != "MPO")


def test_cmyk_and_16_bits_keep_their_colours():
    red, *others = opened(fit(picture((0, 255, 255, 0), (8, 8), "JPEG", "CMYK")).data).getpixel(
        (0, 0)
    )
    assert red > 240 and others < [15, 15] and len(others) == 2
    grey = opened(fit(picture(128 * 257, mode="I;16")).data)
    assert (grey.mode, grey.getpixel((0, 0))) == ("L", 128)


@pytest.mark.parametrize("format", FORMATS)
def test_a_file_that_is_cut_short_is_refused(format):
    data = saved(noise(64), format)
    with pytest.raises(BadImage, match="shot is damaged or cut short"):
        fit(data[: len(data) // 2], "shot")


@pytest.mark.parametrize("format", FORMATS)
def test_damage_gives_an_image_or_a_clear_error(format):
    seeded, exif = random.Random(format), PIL.Image.Exif()
    exif[0x0112] = 6
    whole, refused = saved(noise(8), format, exif=exif), 0
    for _ in range(150):
        data = bytearray(whole)
        data[seeded.randrange(12, len(data))] = seeded.randrange(8)
        try:
            opened(fit(bytes(data)).data).load()
        except BadImage:
            refused += 1
    assert refused or format == "GIF"


@pytest.mark.parametrize("side", [9000, 10_000, 60_000])
def test_a_decompression_bomb_is_refused_by_its_header(side):
    with pytest.raises(BadImage, match="80 megapixels"):
        fit(claiming(side))


def test_other_files_are_refused():
    for data in (b"", b"<svg/>", picture(format="BMP")):
        with pytest.raises(BadImage, match="not a readable PNG"):
            fit(data)
    with pytest.raises(BadImage, match="20 MiB"):
        fit(picture() + bytes(imagefiles.MAX_FILE_BYTES))


def test_a_png_with_a_damaged_optional_chunk_is_read_without_it():
    clean = picture("red")
    damaged = clean[:33] + b"\0\0\0\2iCCPxx\0\0\0\0" + clean[33:]
    assert imagefiles.fit(damaged).data == clean

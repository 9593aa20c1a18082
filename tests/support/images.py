"""Real image files, and the images in a request's body."""

import re
from base64 import b64decode
from io import BytesIO

import PIL.Image


def picture(colour="red", size=(3, 2), format="PNG", mode="RGB", **options):
    return saved(PIL.Image.new(mode, size, colour), format, **options)


def saved(image, format="PNG", **options):
    image.save(data := BytesIO(), format, **options)
    return data.getvalue()


def opened(data):
    return PIL.Image.open(BytesIO(data))


def embedded(text):
    """The images in a request of any API, or in an export."""
    text = text if isinstance(text, str) else text.decode(errors="replace")
    found = re.findall(r'image/\w+(?:;base64,|","data":")([\w+/=]+)', text)
    return [b64decode(data) for data in found]


def stored(home):
    return sorted(home.glob("attachments/v1/objects/*/*"))

"""Builds the protocol's content blocks. Editors show their text as Markdown."""

import re
from base64 import b64encode

from acp import schema

from wakeline.events import attachments, imagefiles, jsontext
from wakeline.events.attachments import Attachment
from wakeline.events.store import Store
from wakeline.replay.export.text import printable

CallContent = (
    schema.ContentToolCallContent
    | schema.FileEditToolCallContent
    | schema.TerminalToolCallContent
    | schema.ToolCallContentSession
)


def text(words: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=jsontext.well_formed(words))


def image(
    store: Store, attachment: Attachment
) -> schema.ImageContentBlock | schema.TextContentBlock:
    if (data := attachments.load(store, attachment)) is None:
        return text(f"[{attachment.label}]")
    kind = imagefiles.media_type(data) or ""
    return schema.ImageContentBlock(data=b64encode(data).decode(), mime_type=kind)


def fenced(words: str, language: str = "") -> str:
    """Return a code block that the text cannot close, so that none of it is taken as markup."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", words))])
    return f"{fence}{language}\n{words.rstrip()}\n{fence}"


def verbatim(words: str, language: str = "") -> CallContent:
    return schema.ContentToolCallContent(content=text(fenced(printable(words), language)))

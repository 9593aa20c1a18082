"""Attaches the files that a prompt names as `@path`, under the rules of the tools that read."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.events.errors import WakelineError
from wakeline.events.messages import Block, Call, Image, Source, Text, new_id
from wakeline.events.position import OpenCall
from wakeline.projections.inbox import MENTION
from wakeline.runtime.calls import values
from wakeline.runtime.calls.context import CallContext, CallServices
from wakeline.runtime.policy import gate
from wakeline.tools.builtin.masking import FileMasking
from wakeline.tools.contract import ToolError

MOST_FILES = 20  # of one prompt
_MENTION = re.compile(r'(?<![^\s(])@(?:"([^"\n]+)"|((?:\\ |\S)+))')
_LINES = re.compile(r"(:|#L)\d[\d:L-]*$")
_IMAGES = (".png", ".jpg", ".jpeg", ".webp", ".gif")


class Mention(NamedTuple):
    """A file that goes with a prompt."""

    name: str
    lines: range | None = None  # only these, counted from 1
    text: str | None = None  # as an editor has it, which may differ from the saved file


def is_in(prompt: str) -> bool:
    return _MENTION.search(prompt) is not None


async def attach(prompt: str, services: CallServices) -> list[v.UserMessage]:
    return await attach_files(prompt, list(map(Mention, _files_in(prompt, services))), (), services)


async def attach_files(
    prompt: str, files: Sequence[Mention], images: Sequence[Image], services: CallServices
) -> list[v.UserMessage]:
    """Return a message for each file, and last the prompt. The user hears of a file that failed.

    The images go into the prompt itself, since compaction keeps those.
    """
    files, messages = list(dict.fromkeys(files)), []
    if len(files) > MOST_FILES:
        services.session.notify(f"only the first {MOST_FILES} of {len(files)} files are attached")
    for file in files[:MOST_FILES]:
        try:
            messages.append(await _read(file, services))
        except (ToolError, WakelineError, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            services.session.notify(f"{file.name} is not attached: {cause}")
    images = [*images, *(image for message in messages for image in message.images)]
    texts = [replace(message, content=message.content[:1]) for message in messages]
    return [*texts, v.UserMessage.of(prompt, Source("user"), images)]


def _files_in(prompt: str, services: CallServices) -> Iterator[str]:
    """A word that names no file, such as a decorator, stays plain text."""
    for quoted, word in _MENTION.findall(prompt):
        bare = word.replace("\\ ", " ").rstrip(".,;:!?)'\"")
        spellings = [quoted] if quoted else [word, bare, _LINES.sub("", bare)]
        for name in spellings:
            path = services.files.cwd / os.path.expanduser(name.replace("\0", ""))
            if "\0" not in name and os.path.isfile(path):
                yield name
                break
        else:
            if why := _why_not(name, path):
                services.session.notify(f"{name} is not attached: {why}")


def _why_not(name: str, path: Path) -> str | None:
    """Return None for a word that does not seem to be meant as a path."""
    if os.path.isdir(path):
        return "it is a folder" if name.strip(".") else None
    with suppress(OSError):
        suffixes = {os.path.splitext(other)[1] for other in os.listdir(path.parent)}
        if "/" in name or path.suffix in suffixes - {""}:
            return "there is no such file"
    return None


async def _read(file: Mention, services: CallServices) -> v.UserMessage:
    name, lines = file.name, file.lines
    tool = services.tools.allowed().get("read_image" if name.lower().endswith(_IMAGES) else "read")
    if tool is None:
        raise ToolError("this role may not read files")
    page = {"offset": lines.start, "limit": len(lines)} if lines and tool.name == "read" else {}
    call = Call(new_id(), tool.name, jsontext.encode({"file_path": name, **page}).decode())
    arguments = tool.parse(call.arguments)
    needs = tool.needs(arguments, services.files)
    decision = gate.decide(services.policy, tool, needs)
    if decision.verdict != "allow":
        remedy = "; the model can ask to read it" if decision.verdict == "ask" else ""
        raise ToolError(f"{decision.reason}{remedy}")
    context = CallContext(services, OpenCall(call), decision.access, needs)
    if file.text is None:
        value = await tool.run(arguments, context)
        text, _ = await values.store(tool, call, value, services.after_tool, context)
        heading = f"The user attached {name}. This is what `{tool.name}` gives for it:"
    else:
        text = context.clipper().clip(context.service(FileMasking).mask_for(name)(file.text))
        part = f"lines {lines[0]} to {lines[-1]} of " if lines else ""
        heading = f"The user attached {part}{name} from their editor, where it may be unsaved:"
    content: tuple[Block, ...] = (Text(f"{heading}\n{text}"), *context.images)
    return v.UserMessage(new_id(), "user", content, Source(MENTION, summary=name))

"""Attaches the files that a prompt names as `@path`, under the rules of the tools that read."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.events.errors import WakelineError
from wakeline.events.messages import Block, Call, Source, Text, new_id
from wakeline.events.position import OpenCall
from wakeline.projections.inbox import MENTION
from wakeline.runtime.calls import values
from wakeline.runtime.calls.context import CallContext, CallServices
from wakeline.runtime.policy import gate
from wakeline.tools.contract import ToolError

MOST_FILES = 20  # of one prompt
_MENTION = re.compile(r'(?<![^\s(])@(?:"([^"\n]+)"|((?:\\ |\S)+))')
_LINES = re.compile(r"(:|#L)\d[\d:L-]*$")
_IMAGES = (".png", ".jpg", ".jpeg", ".webp", ".gif")


def is_in(prompt: str) -> bool:
    return _MENTION.search(prompt) is not None


async def attach(prompt: str, services: CallServices) -> list[v.UserMessage]:
    """Return a message for each file, and last the prompt. The user hears of a file that failed.

    The images go into the prompt itself, since compaction keeps those.
    """
    names, messages = list(dict.fromkeys(_files_in(prompt, services))), []
    if len(names) > MOST_FILES:
        services.session.notify(f"only the first {MOST_FILES} of {len(names)} files are attached")
    for name in names[:MOST_FILES]:
        try:
            messages.append(await _read(name, services))
        except (ToolError, WakelineError, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            services.session.notify(f"{name} is not attached: {cause}")
    images = [image for message in messages for image in message.images]
    texts = [replace(message, content=message.content[:1]) for message in messages]
    return [*texts, v.UserMessage(new_id(), "user", (Text(prompt), *images), Source("user"))]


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


async def _read(name: str, services: CallServices) -> v.UserMessage:
    tool = services.tools.allowed().get("read_image" if name.lower().endswith(_IMAGES) else "read")
    if tool is None:
        raise ToolError("this role may not read files")
    call = Call(new_id(), tool.name, jsontext.encode({"file_path": name}).decode())
    arguments = tool.parse(call.arguments)
    needs = tool.needs(arguments, services.files)
    decision = gate.decide(services.policy, tool, needs)
    if decision.verdict != "allow":
        remedy = "; the model can ask to read it" if decision.verdict == "ask" else ""
        raise ToolError(f"{decision.reason}{remedy}")
    context = CallContext(services, OpenCall(call), decision.access, needs)
    value = await tool.run(arguments, context)
    text, _ = await values.store(tool, call, value, services.after_tool, context)
    heading = f"The user attached {name}. This is what `{tool.name}` gives for it:"
    content: tuple[Block, ...] = (Text(f"{heading}\n{text}"), *context.images)
    return v.UserMessage(new_id(), "user", content, Source(MENTION, summary=name))

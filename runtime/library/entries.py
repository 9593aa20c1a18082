"""What a skill, a command and an agent are, and how each is made from its file."""

import re
from pathlib import Path

from msgspec import Struct

from wakeline.runtime.library.document import Document, Malformed

_NAME = re.compile(r"\w[\w.:-]{0,63}")
_TOOL = re.compile(r"[\w*-]*|mcp__.+", re.ASCII)
_DESCRIPTION_LIMIT = 1024  # characters


class Prompt(Struct, frozen=True):
    """A skill or a command."""

    name: str
    path: Path
    description: str
    argument_hint: str
    body: str
    folder: Path | None  # a skill's real folder
    is_for_model: bool
    is_for_user: bool


class Agent(Struct, frozen=True):
    name: str
    path: Path
    description: str
    body: str
    tools: list[str] | None  # by Claude Code's names; None for all
    disallowed_tools: list[str]
    model: str
    max_turns: int | None
    skills: list[str]


def skill(path: Path, document: Document) -> Prompt:
    """Some skills give a title as their name, and then the folder's name counts."""
    given = document.text("name")
    name = given if _NAME.fullmatch(given) else path.parent.name
    return _prompt(name, path, document, path.parent.resolve())


def command(name: str, path: Path, document: Document) -> Prompt:
    return _prompt(name, path, document, None)


def agent(path: Path, document: Document) -> Agent:
    for key in ("name", "description"):
        if not document.text(key):
            raise Malformed(f"its front matter has no `{key}`")
    turns = document.text("maxTurns")
    if turns and not re.fullmatch(r"[1-9][0-9]{0,8}", turns):
        raise Malformed("`maxTurns` must be a whole number above zero")
    disallowed = document.names("disallowedTools") or []
    for name in disallowed:  # A mistyped name would leave the tool allowed.
        if not _TOOL.fullmatch(name.partition("(")[0].strip()):
            raise Malformed(f"`{name[:64]}` in `disallowedTools` is not a tool's name")
    return Agent(
        document.text("name")[:64],
        path,
        document.text("description")[:_DESCRIPTION_LIMIT],
        document.body,
        document.names("tools"),
        disallowed,
        document.text("model"),
        int(turns) if turns else None,
        document.names("skills") or [],
    )


def _prompt(name: str, path: Path, document: Document, folder: Path | None) -> Prompt:
    if not _NAME.fullmatch(name):
        raise Malformed("a name has up to 64 letters, digits and `-_.:`")
    if not document.body:
        raise Malformed("it has no text")
    written = " ".join(filter(None, map(document.text, ("description", "when_to_use"))))
    return Prompt(
        name,
        path,
        (written or _first_paragraph(document.body))[:_DESCRIPTION_LIMIT],
        document.text("argument-hint"),
        document.body,
        folder,
        is_for_model=folder is not None and not document.flag("disable-model-invocation", False),
        is_for_user=document.flag("user-invocable", True),
    )


def _first_paragraph(body: str) -> str:
    paragraphs = [" ".join(part.split()) for part in re.split(r"\n[ \t]*\n", body)]
    prose = (part for part in paragraphs if part and not part.startswith("#"))
    return next(prose, paragraphs[0].lstrip("# "))

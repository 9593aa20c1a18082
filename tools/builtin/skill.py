"""`skill`: loads the instructions of a skill, of which the model knows only a description."""

from typing import Annotated, Protocol

from msgspec import Meta, Struct

from wakeline.tools.contract import Arguments, Context, Needs, Tool

GROUP = "skill"
CATALOG = "skill-catalog"  # the kind of message that lists the skills


class SkillArguments(Arguments, frozen=True):
    name: Annotated[str, Meta(min_length=1, description="A name from the list of skills.")]


class LoadedSkill(Struct, frozen=True):
    name: str
    folder: str
    body: str
    has_shell_lines: bool = False


class Skills(Protocol):
    def load(self, name: str) -> LoadedSkill: ...


def heading(name: str, folder: str) -> str:
    return f"The skill `{name}` follows. The files that it names are relative to {folder}"


async def _run(args: SkillArguments, context: Context) -> LoadedSkill:
    return context.service(Skills).load(args.name)


def _render(skill: LoadedSkill) -> str:
    parts = [heading(skill.name, skill.folder), skill.body]
    if skill.has_shell_lines:
        parts.append("[The commands marked with `!` have not run. Run those that you need.]")
    return "\n\n".join(parts)


SKILL = Tool(
    "skill",
    "Load the instructions of one of the listed skills. Do so before you start on a task that "
    "fits its description, and then follow them.",
    SkillArguments,
    LoadedSkill,
    _run,
    _render,
    effect="read",
    group=GROUP,
    needs=lambda args, _: Needs(loads=args.name.strip().removeprefix("/")),
)

"""A session's skills, commands and agents. Without such files, it imports no parser."""

from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from wakeline.runtime.config.yamlfile import suggestion
from wakeline.runtime.library.contents import Contents, folders
from wakeline.runtime.library.privacy import Privacy
from wakeline.tools.builtin.skill import LoadedSkill
from wakeline.tools.contract import ToolError
from wakeline.tools.slash import Expansion, SlashCommand
from wakeline.tools.system.files import is_under

if TYPE_CHECKING:
    from wakeline.runtime.library.entries import Prompt


class Library:
    def __init__(self, privacy: Privacy) -> None:
        self.privacy = privacy

    @cached_property
    def contents(self) -> Contents:
        """What the latest look has found."""
        return self.refresh()

    def refresh(self) -> Contents:
        found = Contents()
        for folder in folders(self.privacy.roots, self.privacy.place.home):
            from wakeline.runtime.library import scan

            scan.add(found, folder, self.privacy)
        self.contents = found
        return found

    @property
    def skills(self) -> "dict[str, Prompt]":
        """The skills that the model may load."""
        return {name: one for name, one in self.contents.prompts.items() if one.is_for_model}

    def outside_folders(self) -> list[Path]:
        """Return the skills' folders outside the workspace, which the model may read as well.

        A link may lead to a folder that holds far more than a skill, and that stays closed.
        """
        place = self.privacy.place
        wide = (Path.home().resolve(), place.home, *self.privacy.roots)
        found = filter(None, (one.folder for one in self.contents.prompts.values()))
        outside = (folder for folder in found if not is_under(folder, place.root))
        return [folder for folder in outside if not any(is_under(one, folder) for one in wide)]

    def load(self, name: str) -> LoadedSkill:
        from wakeline.runtime.library import expansion

        self.refresh()
        if (skill := self.skills.get(name.removeprefix("/"))) is None:
            hint = suggestion(name, self.skills) if self.skills else "there is none now"
            raise ToolError(f"There is no skill `{name}` that you can load; {hint}")
        return expansion.for_model(skill)

    def commands(self) -> list[SlashCommand]:
        return [
            SlashCommand(one.name, one.description, partial(_expand, one), one.argument_hint)
            for one in self.refresh().prompts.values()
            if one.is_for_user
        ]

    async def wait_for_command(self, name: str) -> None:
        """Files are never late."""


async def _expand(prompt: "Prompt", arguments: str) -> Expansion:
    from wakeline.runtime.library import expansion

    return expansion.for_user(prompt, arguments)

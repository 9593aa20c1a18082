"""Fills in the body of a command or a skill.

The shell lines are found before any argument is put in, and each argument is put in once. So an
argument can neither add a shell line nor stand for another argument.
"""

import re
import shlex
from functools import cached_property

from wakeline.runtime.library.entries import Prompt
from wakeline.tools.builtin.skill import LoadedSkill, heading
from wakeline.tools.contract import ToolError
from wakeline.tools.slash import Expansion, ShellLine

MOST_SHELL_LINES = 50
_LONGEST_SPLIT = 32_000  # characters of arguments that are split into words, or put in a shell line

_SHELL = re.compile(r"(?m)(?<!\S)!`([^`\n]+)`|^```![ \t]*\n((?:(?!```).*\n)+)```[ \t]*$")
_FOLDER = "${CLAUDE_SKILL_DIR}"
_NAMES = r"ARGUMENTS\[(?P<index>[0-9]{1,9})\]|ARGUMENTS\b|(?P<position>[0-9]{1,9})(?!\w)"
_PLACEHOLDER = re.compile(rf"(?P<escape>\\)?\$(?:{_NAMES}|\{{CLAUDE_SKILL_DIR\}})")
_MENTION = re.compile(r'(?<![^\s(])@(?:"[^"\n]+"|(?:\\ |\S)+)')


def for_model(skill: Prompt) -> LoadedSkill:
    body = skill.body.replace(_FOLDER, str(skill.folder))
    return LoadedSkill(skill.name, str(skill.folder), body, _SHELL.search(body) is not None)


def for_user(prompt: Prompt, arguments: str) -> Expansion:
    filler, pieces = _Filler(prompt, arguments), _SHELL.split(prompt.body)
    texts = pieces[::3]
    lines = [inline or block for inline, block in zip(pieces[1::3], pieces[2::3], strict=True)]
    if len(lines) > MOST_SHELL_LINES:
        raise ToolError(f"{prompt.path} has over {MOST_SHELL_LINES} shell lines")
    start = f"{heading(prompt.name, str(prompt.folder))}\n\n" if prompt.folder else ""
    parts: list[str | ShellLine] = [start + filler.text(texts[0])]
    for line, text in zip(lines, texts[1:], strict=True):
        command = filler.shell(line).strip()
        parts += [ShellLine(command) if command else "", filler.text(text)]
    if arguments and not filler.has_used_arguments:
        parts.append(f"\n\nArguments: {arguments}")
    mentions = " ".join(filler.text(word) for text in texts for word in _MENTION.findall(text))
    return Expansion([part for part in parts if part], (), mentions, prompt.folder is not None)


class _Filler:
    def __init__(self, prompt: Prompt, arguments: str) -> None:
        self._folder, self._arguments = prompt.folder, arguments
        self.has_used_arguments = False

    def text(self, template: str) -> str:
        def filled(found: re.Match[str]) -> str:
            value = self._value(found)
            return found[0].removeprefix("\\") if value is None else value

        return _PLACEHOLDER.sub(filled, template)

    def shell(self, template: str) -> str:
        from wakeline.tools.system.shell import quoting  # The parser is slow to import.

        pieces: list[str | quoting.Value] = []
        end = 0
        for found in _PLACEHOLDER.finditer(template):
            pieces.append(template[end : found.start()])
            end, value = found.end(), self._value(found)
            if value is None:
                pieces.append(found[0].removeprefix("\\"))
            elif len(value) > _LONGEST_SPLIT:
                raise ToolError(f"a shell line takes at most {_LONGEST_SPLIT:,} characters")
            else:
                words = self._words if found[0] == "$ARGUMENTS" else [value]
                pieces.append(quoting.Value(value, words))
        try:
            return quoting.join([*pieces, template[end:]])
        except ValueError as error:
            raise ToolError(f"in `{template.strip()}`, {error}") from None

    def _value(self, found: re.Match[str]) -> str | None:
        """Return None for a placeholder that stays as it is written."""
        if found["escape"]:
            return None
        if found[0] == _FOLDER:
            return str(self._folder) if self._folder else None
        number = found["index"] or found["position"]
        if number and int(number) >= len(self._words):
            return None
        self.has_used_arguments = True
        return self._words[int(number)] if number else self._arguments

    @cached_property
    def _words(self) -> list[str]:
        """Prose with an apostrophe is not valid shell quoting, so it is split at spaces."""
        try:
            return shlex.split(self._arguments[:_LONGEST_SPLIT])
        except ValueError:
            return self._arguments[:_LONGEST_SPLIT].split()

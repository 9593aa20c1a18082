"""Chooses the prefix of a command that a person may want to allow for good."""

import os
import re
from collections.abc import Sequence
from itertools import pairwise

from wakeline.tools.system.shell import launchers
from wakeline.tools.system.shell.arguments import names
from wakeline.tools.system.shell.facts import SimpleCommand, Word

# With further arguments, each of these can destroy, send or run anything.
_TOO_WIDE = names(
    """
    . alias awk chgrp chmod chown cp crontab curl dd declare export find gawk install kill killall
    ln mawk mv nc ncat parallel patch pkill rm rmdir rsync scp script sed set sftp shred socat
    source ssh strace tar tee trash truncate unlink unzip wget xargs
    """
)
_TOO_WIDE_VERBS = {"git": names("config"), "docker": names("run exec"), "podman": names("run exec")}
# The first argument of these says what they do.
_HAVE_VERBS = names(
    """
    apt apt-get aws az bazel brew bun bundle cargo composer conda deno docker docker-compose dotnet
    gcloud gem gh git glab go gradle gradlew hatch helm just kubectl make mix mvn mvnw npm pdm pip
    pip3 pipenv pipx pnpm podman poetry rake ruff rustup swift systemctl terraform uv yarn
    """
)
# After one of these verbs the next word says it, unless the program is one of the builders.
_GROUPS = names("run run-script exec task compose pip tool workspace")
_BUILDERS = names("cargo dotnet gradle gradlew just make mvn mvnw rake swift")
_NOUN_FIRST = names("aws az gcloud gh glab")
_MAX_WORDS = 8


def prefix_for(command: SimpleCommand, line: Sequence[SimpleCommand]) -> list[str] | None:
    """Return None if every prefix of the command would allow far more than the command does."""
    length = _length_with_launched(command, line)
    words = command.words[: length or 0]
    is_plain = words and len(words) <= _MAX_WORDS and all(word.literal for word in words)
    return [word.text for word in words] if is_plain else None


def _length_with_launched(command: SimpleCommand, line: Sequence[SimpleCommand]) -> int | None:
    """The prefix of a wrapper continues into the command that it runs: `uv run pytest`."""
    if command.is_unvouched or os.path.basename(command.words[0].text) in _TOO_WIDE:
        return None
    launched = next((other for other in line if other.launcher is command), None)
    if launched is None:
        return _length(command.words)
    inner = _length_with_launched(launched, line)
    return launched.offset + inner if inner and launched.offset else None


def _length(words: Sequence[Word]) -> int | None:
    program, arguments = os.path.basename(words[0].text), words[1:]
    texts = [word.text for word in arguments]
    if program in _TOO_WIDE or _TOO_WIDE_VERBS.get(program, frozenset()).intersection(texts):
        return None
    if module := launchers.module_of(program, arguments):
        inner = _length(module)
        return len(words) - len(module) + inner if inner else None
    if program in _HAVE_VERBS:
        return _length_with_verbs(program, texts)
    if launchers.launched_by(program, arguments, ()) is None:
        return 1
    # It is a shell or an interpreter, so the prefix has to name its script.
    if texts and re.match(r"[^-]|--(test|version)$", texts[0]):
        return 2
    return len(words) if any(not text.startswith("-") for text in texts) else None


def _length_with_verbs(program: str, texts: Sequence[str]) -> int | None:
    has_group = program not in _BUILDERS and not _GROUPS.isdisjoint(texts[:1])
    needed = 2 if has_group or program in _NOUN_FIRST else 1
    if len(texts) >= needed and not any(text.startswith("-") for text in texts[:needed]):
        return 1 + needed
    # An option may take the next word, so the whole command is offered, if it surely has a verb.
    operands = [not text.startswith("-") for text in texts]
    verbs = sum(before and this for before, this in pairwise([True, *operands]))
    is_whole = verbs >= needed or program in _BUILDERS or texts == ["--version"]
    return 1 + len(texts) if is_whole else None

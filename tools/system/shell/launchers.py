"""Recognises programs that run something else: another command, or code that is given inline."""

import re
from collections.abc import Sequence
from itertools import dropwhile, takewhile
from typing import NamedTuple

from wakeline.tools.system.shell.arguments import after_options, has_option, names, values
from wakeline.tools.system.shell.facts import Word

SHELLS = names("sh bash dash zsh ksh fish ash")
ELEVATORS = names("sudo doas su pkexec")

# Each wrapper has its options that take a value, and the number of operands before the command.
_WRAPPERS = {
    "builtin": ("", 0),
    "busybox": ("", 0),
    "chrt": ("", 1),
    "command": ("", 0),
    "doas": ("-u -C", 0),
    "env": ("-u -C -S --unset --chdir --split-string", 0),
    "exec": ("-a", 0),
    "flock": ("-w -E", 1),
    "ionice": ("-c -n", 0),
    "nice": ("-n --adjustment", 0),
    "nohup": ("", 0),
    "pkexec": ("--user", 0),
    "setsid": ("", 0),
    "stdbuf": ("-i -o -e", 0),
    "sudo": ("-u -g -h -p -C -D -U -T --user --group", 0),
    "taskset": ("", 1),
    "time": ("-f -o", 0),
    "timeout": ("-s -k --signal --kill-after", 1),
    "xargs": ("-a -d -E -I -L -n -P -s --max-args --max-procs --delimiter --arg-file", 0),
}
# These run a package's program, and download the package if it is not there.
_FETCHERS = (
    "npx", "bunx", "pnpx", "uvx", "npm exec", "npm x", "pnpm dlx", "yarn dlx", "bun x", "pipx run",
    "uv tool run",
)  # fmt: skip
_RUNNERS = (
    "uv run", "poetry run", "pipenv run", "pdm run", "pnpm exec", "yarn exec", "bundle exec",
)  # fmt: skip
_PACKAGE_OPTIONS = names("-p --package --from --with --spec --python --project --group --extra")

_PYTHON = re.compile(r"(python|pypy)[\d.]*")
_INLINE_OPTIONS = {
    "python": "-c",
    "node": "-e -p --eval --print",
    "bun": "-e -p --eval --print",
    "perl": "-e -E",
    "ruby": "-e",
    "php": "-r",
    "lua": "-e",
    "Rscript": "-e",
}
_INTERPRETER_VALUED = names("-W -X -r --require --import --loader -I -o -O")


class Launch(NamedTuple):
    commands: Sequence[Sequence[Word]] = ()
    lines: Sequence[str] = ()  # for a shell
    inline: bool = False  # it runs code that is part of the command line or its input
    package: str | None = None  # that it downloads unless it is installed
    is_packaged: bool = False  # It runs a program of a package or of the project.


def launched_by(program: str, arguments: Sequence[Word], documents: Sequence[str]) -> Launch | None:
    """Return what a program launches, or None if it is not known to launch anything."""
    texts = [word.text for word in arguments]
    if program in _WRAPPERS:
        return _wrapped(program, arguments)
    if program in SHELLS or program == "su":
        operands = after_options(arguments, _INTERPRETER_VALUED)
        if has_option(arguments[: len(arguments) - len(operands)], ["-c"]) or program == "su":
            return Launch(lines=[word.text for word in operands], inline=True)
        reads_input = not operands or has_option(arguments, ["-s"])
        return Launch(lines=documents, inline=True) if reads_input else Launch()
    if program in ("eval", "watch", "trap"):
        line = " ".join(word.text for word in after_options(arguments, ["-n"]))
        return Launch(lines=[line], inline=True)
    if program == "find":
        actions = ("-exec", "-execdir", "-ok", "-okdir")
        starts = [at + 1 for at, text in enumerate(texts) if text in actions]
        rests = (takewhile(lambda w: w.text not in (";", "+"), arguments[at:]) for at in starts)
        return Launch([list(rest) for rest in rests])
    for prefix in (*_FETCHERS, *_RUNNERS):
        name, *verbs = prefix.split()
        if program == name and texts[: len(verbs)] == verbs:
            return _packaged(arguments[len(verbs) :], fetches=prefix not in _RUNNERS)
    if program == "deno":
        return Launch(inline=texts[:1] in ([], ["eval"], ["repl"]))
    language = "python" if _PYTHON.fullmatch(program) else program
    return _interpreted(language, arguments) if language in _INLINE_OPTIONS else None


def module_of(program: str, arguments: Sequence[Word]) -> Sequence[Word]:
    """Turn `python -m pip install` into `pip install`. Any other command gives no words."""
    if _PYTHON.fullmatch(program):
        for at, word in enumerate(arguments):
            if match := re.fullmatch(r"-[A-Za-z]*?m(.*)", word.text):
                rest = list(arguments[at + 1 :])
                return [Word(match[1]), *rest] if match[1] else rest
    return ()


def _wrapped(program: str, arguments: Sequence[Word]) -> Launch:
    valued, skipped = _WRAPPERS[program]
    if program == "command" and has_option(arguments[:1], ["-v", "-V"]):
        return Launch()
    rest = after_options(arguments, valued.split())
    options = arguments[: len(arguments) - len(rest)]
    lines = values(options, ["-S", "--split-string"]) if program == "env" else []
    lines += values(rest[1:3], ["-c"]) if program == "flock" else []
    command = list(dropwhile(lambda word: "=" in word.text, rest[skipped:]))
    sets_variables = len(command) < len(rest[skipped:])
    if command and program == "xargs":
        command.append(Word("…", literal=False))  # This stands for the arguments that xargs reads.
    return Launch([command], lines, inline=bool(lines) or sets_variables)


def _packaged(arguments: Sequence[Word], fetches: bool) -> Launch:
    command = after_options(arguments, _PACKAGE_OPTIONS)
    options = arguments[: len(arguments) - len(command)]
    if has_option(options, ["-c", "--call"]):
        return Launch(lines=[word.text for word in command[:1]], inline=True)
    if not (fetches and command):
        return Launch([command], is_packaged=True)
    named = values(options, ["-p", "--package", "--from", "--with", "--spec"])
    program = Word(re.sub(r"(?<=.)(@|==).*", "", command[0].text), command[0].literal)
    package = named[0] if named else command[0].text
    return Launch([[program, *command[1:]]], package=package, is_packaged=True)


def _interpreted(language: str, arguments: Sequence[Word]) -> Launch:
    script = after_options(arguments, _INTERPRETER_VALUED)
    options = arguments[: len(arguments) - len(script)]
    if has_option(options, _INLINE_OPTIONS[language].split()):
        return Launch(inline=True)
    texts = [word.text for word in options]
    if "-" in texts or any("data:" in text for text in texts):
        return Launch(inline=True)
    if script:
        return Launch(inline=script[0].text.startswith(("/dev/", "/proc/")))
    has_a_job = has_option(options, names("-m -V -v -h --version --help --test --run"))
    return Launch(inline=not has_a_job)  # With nothing else to do, it runs its input.

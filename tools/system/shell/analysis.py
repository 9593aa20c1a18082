"""Collects the facts about a command line. It reads the disk, but runs nothing from the line."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from wakeline.tools.system import git
from wakeline.tools.system.shell import effects, gitcommands, launchers, network
from wakeline.tools.system.shell.arguments import values
from wakeline.tools.system.shell.deploys import deploys
from wakeline.tools.system.shell.facts import CommandFacts, SimpleCommand, Word
from wakeline.tools.system.shell.gitrefs import RefChanges
from wakeline.tools.system.shell.globs import Globs
from wakeline.tools.system.shell.hosts import ANY_HOST
from wakeline.tools.system.shell.parser import parse

_PRINTERS = ("echo", "printf")
_MAX_DEPTH = 8
_MAX_COMMANDS = 5000
_MAX_FOLDERS = 64


def analyze(line: str, cwd: Path) -> CommandFacts:
    analysis = _Analysis(cwd)
    analysis.line(line, 0)
    return analysis.facts


class _Analysis:
    def __init__(self, cwd: Path) -> None:
        self.facts = CommandFacts()
        self._cwd = cwd
        self._globs = Globs()
        self._refs = RefChanges(self.facts, cwd)
        # These are the possible working folders, given the line's `cd`s.
        self._folders = [str(cwd)]
        self._documents: list[str] = []

    def line(self, text: str, depth: int) -> None:
        parsed = parse(text, depth)
        self.facts.plain = parsed.alone and depth == 0
        self.facts.only_reads = depth == 0 and effects.only_reads(parsed)
        echoes = (words[1:] for words in parsed.commands if words and words[0].text in _PRINTERS)
        # A shell in the line may read a here-document or echoed text as its input.
        self._documents = parsed.documents + [" ".join(w.text for w in words) for words in echoes]
        if parsed.doubt:
            self.facts.unvouched.append(f"it has {parsed.doubt}, which cannot be checked")
            self.facts.is_doubted = True
        self.facts.is_incomplete |= parsed.is_incomplete
        self.facts.redirects |= bool(parsed.redirected)
        for words in parsed.commands:
            self._command(SimpleCommand(words), depth)
        for target in parsed.redirected:
            if target.text.startswith(("/dev/tcp/", "/dev/udp/")):
                self.facts.bypasses_proxy = True
                self.facts.hosts.append(ANY_HOST)
            earlier = len(self.facts.files)
            self._file(target, created=True)
            self.facts.written += self.facts.files[earlier:]

    def _command(self, command: SimpleCommand, depth: int) -> None:
        if not (words := command.words):
            return
        facts, name, arguments = self.facts, words[0], words[1:]
        facts.commands.append(command)
        command.aliases = [words]
        is_past_limit = depth > _MAX_DEPTH or len(facts.programs) > _MAX_COMMANDS
        if is_past_limit or not name.literal:
            self._unvouched(command, "its program is known only when it runs")
            facts.is_doubted = True
            facts.is_incomplete |= is_past_limit
            facts.plain = False
            if any(word.text == "push" for word in arguments[:3]):
                facts.pushes.append("it may push with git")
            return
        facts.programs.append(name.text)
        facts.plain &= "/" not in name.text
        program = os.path.basename(name.text)
        if program == "cd" and arguments and len(self._folders) < _MAX_DEPTH:
            self._folders.append(os.path.join(self._folders[-1], _at_home(arguments[-1].text)))
        if program == "cd":
            self._cd(arguments)
        earlier = len(facts.files)
        if program not in _PRINTERS:
            for word in arguments:
                self._file(word, created=False)
        facts.written += facts.files[earlier:] if program in effects.WRITERS else []
        facts.moved += facts.files[earlier:] if program == "mv" else []
        if loss := effects.destroys(program, arguments, facts.files[earlier:]):
            facts.destroys.append(loss)
        if program == "git" or program.startswith("git-"):
            for_git = [Word(program[4:]), *arguments] if program != "git" else arguments
            facts.discards |= effects.discards(for_git)
            self._git(command, for_git, depth)
        self._launch(command, program, depth)
        if module := launchers.module_of(program, arguments):
            command.aliases = [words, module]
            program, arguments = module[0].text, module[1:]
        if deploys(program, arguments):
            facts.deploys.append(f"`{program}` publishes or changes something outside")
        elif hosts := network.hosts_of(program, arguments):
            facts.hosts += hosts
            facts.bypasses_proxy |= not network.uses_proxy(program)

    def _unvouched(self, command: SimpleCommand, why: str) -> None:
        self.facts.unvouched.append(why)
        command.is_unvouched = True

    def _cd(self, arguments: Sequence[Word]) -> None:
        """An earlier `cd` may have failed, so this one may start from any of the folders."""
        target = _at_home(arguments[0].text) if len(arguments) == 1 else "-"
        folders = self.facts.folders
        is_unknown = target.startswith("-") or "\0" in target or not arguments[0].literal
        if is_unknown or len(folders) > _MAX_FOLDERS:
            folders.append("/")  # This stands for any folder.
        else:
            starts = [str(self._cwd), *folders]
            folders += [os.path.realpath(os.path.join(start, target)) for start in starts]

    def _git(self, command: SimpleCommand, arguments: Sequence[Word], depth: int) -> None:
        use = gitcommands.examine(arguments, self._remote_url)
        self.facts.pushes += [use.push] if use.push else []
        self.facts.hosts += use.hosts
        self.facts.bypasses_proxy |= use.bypasses_proxy
        if words := gitcommands.from_verb(arguments):
            folder = Path(
                self._folders[-1], *map(_at_home, values(arguments[: -len(words)], ["-C"]))
            )
            self._refs.examine(words[0].text, words[1:], folder)
        # Settings, or another repository's config, could name a program to take the credentials.
        self.facts.plain &= not (use.steered or use.elsewhere)
        if use.steered or any(not (word.literal or word.glob) for word in arguments):
            self._unvouched(command, "its options can make git run any program")
        for line in use.lines:
            self.line(line, depth + 1)

    def _launch(self, command: SimpleCommand, program: str, depth: int) -> None:
        arguments = command.words[1:]
        launch = launchers.launched_by(program, arguments, self._documents)
        if program in launchers.ELEVATORS:
            self._unvouched(command, f"it uses {program}")
        if launch is None:
            return
        self.facts.plain &= not (launch.commands or launch.lines or launch.inline)
        if launch.inline or any(not (word.literal or word.glob) for word in arguments):
            self._unvouched(command, f"`{program}` is given code to run")
        installed = launch.package is not None and self._is_installed(launch.package)
        if launch.package and not installed:
            self._unvouched(command, f"`{program}` downloads {launch.package} and runs it")
            self.facts.hosts.append(ANY_HOST)
        for words in launch.commands:
            listed, offset = len(self.facts.programs), len(command.words) - len(words)
            is_tail = launch.is_packaged or list(command.words[offset:]) == list(words)
            launched = SimpleCommand(
                words, command, offset if is_tail else None, launch.is_packaged, launch.inline
            )
            self._command(launched, depth + 1)
            # A tool installed in the project is allowed along with the program that runs it.
            if installed and words[0].text in self.facts.programs[listed : listed + 1]:
                del self.facts.programs[listed]
                launched.is_listed = False
        for line in launch.lines:
            self.line(line, depth + 1)

    def _is_installed(self, package: str) -> bool:
        if not re.fullmatch(r"\w[\w.-]*", package):
            return False
        folders = (self._cwd, *self._cwd.parents)
        places = [f"{f}/{name}" for f in folders for name in ("node_modules/.bin", ".venv/bin")]
        return shutil.which(package, path=os.pathsep.join(places)) is not None

    def _remote_url(self, name: str) -> str | None:
        if len(self._folders) > 1:
            return None
        return git.try_run(self._cwd, "remote", "get-url", "--", name).strip() or None

    def _file(self, word: Word, created: bool) -> None:
        """Record a word as a file.

        It must normally exist, since a word like `.key` may be a jq filter.
        """
        if len(word.text) > 1000 or "\0" in word.text:
            return
        # `--env-file=.env`, `curl -d @.env` and `git show HEAD:.env` name one too.
        spellings = {word.text, re.split(r"[=@:]", word.text)[-1]}
        for folder in self._folders:
            for text in spellings:
                name = _at_home(text)
                path = os.path.normpath(os.path.join(folder, name))
                if word.glob:
                    self.facts.files += self._globs.expand(name, str(folder))
                elif created or os.path.lexists(path) or re.search(r"/\.env(\.[^/]*)?$", path):
                    self.facts.files += {path, os.path.realpath(path)}


def _at_home(text: str) -> str:
    """Expand a leading `~` or `$HOME`."""
    return text if "\0" in text else os.path.expanduser(re.sub(r"^(\$HOME|\$\{HOME\})", "~", text))

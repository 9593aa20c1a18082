"""Works out what a command can do to files: nothing at all, or something that cannot be undone."""

import os
from collections.abc import Sequence

from wakeline.tools.system.shell.arguments import has_option, names, operands
from wakeline.tools.system.shell.facts import Word
from wakeline.tools.system.shell.gitcommands import from_verb
from wakeline.tools.system.shell.parser import Parsed

# No option makes one of these write a file or run a program.
_READERS = names(
    "basename cat cd cmp cut diff dirname du echo false grep head ls nl pwd realpath sleep stat "
    "tail test tr true wc which"
)
_GIT_READERS = names("blame diff log ls-files rev-parse show status")
WRITERS = names("cp git mv patch perl sed tee truncate")  # They may write the files that they name.
_FIND_FILTERS = ("-name", "-iname", "-path", "-ipath", "-regex", "-iregex", "-empty")
_REMOVERS = names("mv rm shred trash unlink")


def only_reads(parsed: Parsed) -> bool:
    """It must be sure. Otherwise a command's change would be taken for the user's."""
    if parsed.doubt or parsed.redirected:
        return False
    return all(_is_reader(words[0], words[1:]) for words in parsed.commands if words)


def _is_reader(program: Word, arguments: Sequence[Word]) -> bool:
    texts = [word.text for word in arguments]
    if not program.literal or program.text in _READERS:
        return program.literal
    if not all(word.literal for word in arguments):
        return False
    if program.text == "git" and texts and texts[0] in _GIT_READERS:
        return not any(text.startswith("--ou") for text in texts)  # --output
    return program.text == "rg" and not any(text.startswith(("--pre", "--host")) for text in texts)


def destroys(program: str, arguments: Sequence[Word], files: Sequence[str]) -> str | None:
    """Say what the command destroys that no snapshot holds. `files` are the paths that it names."""
    if program == "git" and (words := from_verb(arguments)):
        return _by_git(words[0].text, words[1:])
    texts = [word.text for word in arguments]
    is_find = program == "find" and ("-delete" in texts or "rm" in texts)
    is_find &= not {"-prune", "-not", "!"}.intersection(texts)  # With these, it spares `.git`.
    if program in _REMOVERS or is_find:
        inside = (path for path in files if "/.git/" in f"{path}/" and not path.endswith(".lock"))
        if next(inside, None):
            return "it removes `.git`, or a part of it"
    is_sweep = program == "rm" or (is_find and not any(text in _FIND_FILTERS for text in texts))
    if is_sweep and any(os.path.isdir(f"{path}/.git") for path in files):
        return "it removes a repository with its `.git`"
    return None


def _by_git(verb: str, rest: Sequence[Word]) -> str | None:
    found = operands(rest, ["-e", "--exclude"])
    first, forces = found[0].text if found else "", has_option(rest, ["-f", "--force"])
    is_dry = has_option(rest, ["-n", "--dry-run"])
    match verb:
        case "clean" if has_option(rest, ["-x", "-X"]) and not is_dry:
            return "`git clean -x` deletes ignored files"
        case "stash" if first in ("drop", "clear"):
            return f"`git stash {first}` deletes stashed work"
        case "branch" if has_option(rest, ["-D"]) or (
            forces and has_option(rest, ["-d", "--delete"])
        ):
            return "`git branch -D` deletes a branch that may not be merged"
        case "update-ref" if has_option(rest, ["-d"]):
            return "`git update-ref -d` deletes a ref with its reflog"
        case "reflog" if first in ("expire", "delete", "drop") and not is_dry:
            return f"`git reflog {first}` forgets earlier commits"
        case "gc" if any(word.text.startswith("--prune=") for word in rest):
            return "`git gc --prune` deletes unreachable commits"
        case "prune" if not is_dry:
            return "`git prune` deletes unreachable commits"
        case "worktree" if first == "remove" and forces:
            return "`git worktree remove --force` deletes another folder's uncommitted work"
    return None


def discards(arguments: Sequence[Word]) -> bool:
    """Return whether git may throw away uncommitted work, if it gets these arguments."""
    verb, *rest = from_verb(arguments) or [Word("")]
    forces = has_option(rest, ["-f", "--force", "--discard-changes"])
    match verb.text:
        case "reset":
            return has_option(rest, ["--hard", "--merge"])
        case "clean":
            return not has_option(rest, ["-n", "--dry-run"])
        case "restore":
            is_staged = has_option(rest, ["-S", "--staged"])
            return not is_staged or has_option(rest, ["-W", "--worktree"])
        case "checkout":  # The text does not show whether an operand is a branch or a path.
            return forces or not has_option(rest, ["-b"])
        case "switch":
            return forces or has_option(rest, ["-C", "--force-create"])
        case "rm" | "checkout-index":
            return forces
        case "read-tree":
            return has_option(rest, ["--reset"])
    return False

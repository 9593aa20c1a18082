"""Works out whether the git commands of a line change the user's stash, branches or tags."""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from wakeline.tools.system import git, refs
from wakeline.tools.system.refs import HEADS
from wakeline.tools.system.shell.arguments import has_option, names, operands, takes_next, values
from wakeline.tools.system.shell.facts import CommandFacts, Word
from wakeline.tools.system.shell.githeads import DETACHED, UNKNOWN, Heads

_MOVE_HEAD = names("am cherry-pick commit merge pull rebase reset revert")
_REWRITE_REFS = names("filter-branch gc maintenance pack-refs prune repack replace update-ref")
_FILTERS = names("--contains --no-contains --merged --no-merged --points-at")
_LISTS = _FILTERS | names("-l --list")
_VALUED = _FILTERS | names("--format --sort -u --set-upstream-to")
_FETCH_CHANGES = names("-f --force -p --prune -P --prune-tags -t --tags")
_CREATES = {
    "checkout": ["-b", "-B", "--orphan"],
    "switch": ["-c", "-C", "--create", "--force-create", "--orphan"],
    "worktree": ["-b", "-B"],
}


class RefChanges:
    """Adds its findings to `facts`. Give it the commands in their order."""

    def __init__(self, facts: CommandFacts, cwd: Path) -> None:
        self._facts = facts
        self._cwd = cwd
        self._heads = Heads(cwd)

    def examine(self, verb: str, rest: Sequence[Word], folder: Path) -> None:
        """`folder` is where the command seems to run."""
        found = operands(rest, _VALUED)
        if _changes_shared_refs(verb, [word.text for word in found], rest):
            self._facts.ref_changes.append(f"`git {verb}` changes refs that all worktrees share")
        elif verb == "stash":
            self._stash(found)
        elif verb == "branch":
            self._branch(found, rest)
        elif verb == "worktree":
            self._worktree(rest, folder)
        elif verb in _CREATES:
            if branch := self._created(verb, rest) or self._switched_to(verb, rest, folder):
                self._heads.switch(folder, branch)
        elif verb == "rebase" and len(later := operands(rest, ["--onto", "-s", "-X", "-x"])) > 1:
            self._write(later[-1])
            self._heads.switch(folder, later[-1])
        elif verb in _MOVE_HEAD and (head := self._heads.current(folder)) != DETACHED:
            self._write(head)
        if verb in ("fetch", "pull") or (verb == "remote" and Word("update") in found):
            self._facts.fetches = True

    def _stash(self, found: list[Word]) -> None:
        form = found[0].text if found else "push"
        if form in ("apply", "create", "list", "show"):
            return
        self._facts.changes_stash = True
        if form == "branch" and len(found) > 1:
            self._write(found[1])
        if not (self._cwd / self._git("rev-parse", "--git-path", HEADS).rstrip("\n")).is_dir():
            self._facts.ref_changes.append("in a reftable, the sandbox cannot protect your stash")

    def _branch(self, found: list[Word], rest: Sequence[Word]) -> None:
        if has_option(rest, ["-c", "-C", "--copy"]):
            found = found[-1:]
        if found and not has_option(rest, [*_LISTS, "-a", "-r", "-u", "--set-upstream-to"]):
            self._write(found[0])

    def _worktree(self, rest: Sequence[Word], folder: Path) -> None:
        found = operands(rest, [*_CREATES["worktree"], "--reason"])
        if len(found) < 2 or found[0].text != "add":
            return
        path = folder / found[1].text
        branch = self._created("worktree", rest)
        if branch is None and not has_option(rest, ["-d", "--detach"]):
            # With no commit, git takes the branch that has the folder's name, or creates it.
            has_commit = len(found) > 2 or Word("-") in rest
            name = _last_name(rest) if has_commit else Word(path.name, found[1].literal)
            branch = self._named(name, folder)
            if branch is None and not has_commit:
                self._write(branch := name)
        self._heads.add_worktree(path, branch or DETACHED)

    def _created(self, verb: str, rest: Sequence[Word]) -> Word | None:
        """Return the branch that an option creates or resets."""
        options = _CREATES[verb]
        after_cluster = [
            b.text for a, b in pairwise(rest) if a.text[:1] == "-" and takes_next(a.text, options)
        ]
        if not (created := values(rest, options) or after_cluster):
            return None
        self._write(branch := Word(created[0], literal=all(word.literal for word in rest)))
        return branch

    def _switched_to(self, verb: str, rest: Sequence[Word], folder: Path) -> Word | None:
        """Return None if the command leaves HEAD where it is."""
        if has_option(rest, ["-d", "--detach"]):
            return DETACHED
        has_paths = verb == "checkout" and any(word.text == "--" for word in rest[:-1])
        count = len(operands(rest, ["--conflict"])) + sum(word.text == "-" for word in rest)
        if has_paths or count != 1:
            return None
        name = _last_name(rest)
        if has_option(rest, ["-t", "--track"]):
            name = name._replace(text=name.text.partition("/")[2])
        return self._named(name, folder)

    def _named(self, name: Word, folder: Path) -> Word | None:
        """Return the branch that git checks out for a name, if there is one."""
        if back := re.fullmatch(r"-|@\{-([1-9]\d{0,3})\}", name.text):
            return self._heads.earlier(folder, int(back[1] or 1))
        if not name.literal:
            return None if name.glob else UNKNOWN
        if (ref := f"{HEADS}{name.text}") in self._known or ref in self._facts.new_refs:
            return name
        if any(ref.split("/", 3)[3:] == [name.text] for ref in self._known if HEADS not in ref):
            self._write(name)  # git creates it from the remote's branch
            return name
        return None

    def _write(self, branch: Word) -> None:
        ref = f"{HEADS}{branch.text}"
        if not branch.literal or ".." in ref or "@{" in ref or not ref.isprintable():
            self._facts.ref_changes.append("it changes a branch that is known only when it runs")
        elif ref not in self._known:
            self._facts.new_refs.append(ref)
        elif ref not in self._owned:
            self._facts.ref_changes.append(f"it changes your branch {branch.text}")

    @cached_property
    def _known(self) -> set[str]:
        return set(self._git("for-each-ref", "--format=%(refname)", HEADS, "refs/remotes").split())

    @cached_property
    def _owned(self) -> set[str]:
        return refs.owned(Path(self._git("rev-parse", "--absolute-git-dir").removesuffix("\n")))

    def _git(self, *arguments: str) -> str:
        return git.try_run(self._cwd, *arguments)


def _last_name(words: Sequence[Word]) -> Word:
    """Return the last word that is no option. A lone `-` names the previous branch."""
    return next(word for word in reversed(words) if word.text == "-" or word.text[:1] != "-")


def _changes_shared_refs(verb: str, found: list[str], rest: Sequence[Word]) -> bool:
    """To delete any ref, git may rewrite `packed-refs`, which holds the user's refs too."""
    first = found[0] if found else ""
    match verb:
        case "notes":
            return first not in ("", "get-ref", "list", "show")
        case "tag":
            return bool(found) and not has_option(rest, [*_LISTS, "-n", "-v", "--verify"])
        case "branch":
            return has_option(rest, ["-d", "-D", "--delete", "-m", "-M", "--move"])
        case "bisect":
            return first in ("replay", "reset", "start")
        case "remote":
            return first in ("prune", "remove", "rename", "rm")
        case "reflog":
            return first in ("delete", "drop", "expire")
        case "symbolic-ref":
            return len(found) > 1 or has_option(rest, ["-d", "--delete"])
        case "rebase":
            return has_option(rest, ["--update-refs"])
        case "fetch" | "pull":
            targets = (word.partition(":")[2] for word in found[1:])
            is_local = any(name and not name.startswith("refs/remotes/") for name in targets)
            return is_local or "tag" in found[1:] or has_option(rest, _FETCH_CHANGES)
    return verb in _REWRITE_REFS

"""Sets a branch's upstream after an approved `git push -u`.

Git's config is read-only in the sandbox, because it can name programs. So the runtime writes the
two settings itself, and only for a branch that has reached a remote that the user has configured.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from wakeline.tools.system import git, remotes
from wakeline.tools.system.files import workspace_of
from wakeline.tools.system.refs import HEADS
from wakeline.tools.system.sandbox.hints import UPSTREAM_SET
from wakeline.tools.system.shell.analysis import analyze
from wakeline.tools.system.shell.arguments import has_option, names, operands, values
from wakeline.tools.system.shell.facts import Word
from wakeline.tools.system.shell.gitcommands import from_verb

_VALUED = names("-o --push-option --repo --receive-pack --exec")
_SETS_NOTHING = names("-n --dry-run -d --delete --no-set-upstream")


def set_after(command: str, cwd: Path, exit_code: int) -> list[str]:
    """Return a sentence for each branch whose upstream was set."""
    facts, root, said = analyze(command, cwd), workspace_of(cwd), []
    if any(workspace_of(Path(folder)) != root for folder in facts.folders):
        return []
    for words in (one.words for one in facts.commands if Path(one.words[0].text).name == "git"):
        rest = from_verb(words[1:])
        options = words[1 : len(words) - len(rest)]
        folder = cwd.joinpath(*values(options, ["-C"])).resolve()
        is_elsewhere = workspace_of(folder) != root or has_option(options, ["--git-dir"])
        if not rest or rest[0].text != "push" or is_elsewhere:
            continue
        with suppress(git.GitError, ValueError):
            for branch, remote, target in _asked_for(root, rest[1:]):
                tip = git.commit_of(root, HEADS + branch)
                # A clone of a single branch keeps no remote-tracking ref for any other.
                has_arrived = (facts.plain and exit_code == 0) or tip == git.commit_of(
                    root, f"{remotes.TRACKING}{remote}/{target}"
                )
                if tip and has_arrived:
                    _write(root, branch, remote, target)
                    said.append(f"{UPSTREAM_SET} of {branch} to {remote}/{target}.")
    return said


def _asked_for(root: Path, arguments: Sequence[Word]) -> Iterator[tuple[str, str, str]]:
    """Yield each branch whose upstream git would set, with its remote and its name there."""
    if has_option(arguments, _SETS_NOTHING):
        return
    current, known = git.run(root, "branch", "--show-current").strip(), remotes.names(root)
    found = operands(arguments, _VALUED)
    if not has_option(arguments, ["-u", "--set-upstream"]):
        is_automatic = remotes.setting(root, "push.autoSetupRemote") in ("true", "yes", "on", "1")
        if not is_automatic or found[1:] or remotes.setting(root, f"branch.{current}.merge"):
            return
    keys = (f"branch.{current}.pushRemote", "remote.pushDefault", f"branch.{current}.remote")
    configured = filter(None, (remotes.setting(root, key) for key in keys))
    remote = found[0].text if found else next(configured, known[0] if len(known) == 1 else "origin")
    if remote not in known:
        return
    # A word such as `$(git branch --show-current)` is taken to mean the current branch.
    refspecs = [word.text if word.literal else "HEAD" for word in found[1:]] or ["HEAD"]
    if has_option(arguments, ["--all", "--branches"]):
        refspecs = git.run(root, "for-each-ref", "--format=%(refname)", HEADS).split()
    for refspec in refspecs:
        source, _, target = refspec.removeprefix("+").partition(":")
        branch = current if source in ("HEAD", "@") else source.removeprefix(HEADS)
        target = target.removeprefix(HEADS) or branch
        if branch and not target.startswith("refs/"):
            git.run(root, "check-ref-format", HEADS + branch)  # These raise for any other text.
            git.run(root, "check-ref-format", HEADS + target)
            yield branch, remote, target


def _write(root: Path, branch: str, remote: str, target: str) -> None:
    """Replacing the file rebuilds a kept sandbox, so a value that is right is left alone."""
    for key, value in (("remote", remote), ("merge", HEADS + target)):
        if remotes.setting(root, f"branch.{branch}.{key}") != value:
            git.run(root, "config", "--replace-all", f"branch.{branch}.{key}", value)

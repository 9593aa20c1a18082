"""Runs git for the runtime itself.

An agent's commands may have written to the repository, so these calls never run a program that the
repository configures.
"""

import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

from wakeline.events.errors import WakelineError

INERT = ("-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null")
_BLANK = "WAKELINE_BLANK"  # unlike -c, --config-env takes a name that has = in it
_LIST = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")


class GitError(WakelineError):
    pass


def run(
    folder: Path,
    *arguments: str,
    protocols: str = "none",
    index: Path | None = None,
    feed: str = "",
    variables: Mapping[str, str] | None = None,
) -> str:
    """Run git in the repository that holds `folder`, and return its output."""
    # Inside a git hook these would point at another repository.
    redirects = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
    env = {name: value for name, value in os.environ.items() if name not in redirects}
    env |= {_BLANK: "", "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": protocols}
    env |= {"GIT_INDEX_FILE": str(index)} if index else {}
    env |= variables or {}
    try:
        done = subprocess.run(
            ["git", *INERT, *arguments],
            cwd=folder,
            env=env,
            input=os.fsencode(feed),
            capture_output=True,
        )
    except OSError as error:
        raise GitError(f"cannot run git in {folder}: {error.strerror}") from None
    if done.returncode:
        raise GitError("git failed: " + " ".join(done.stderr.decode(errors="replace").split()))
    return os.fsdecode(done.stdout)


def try_run(folder: Path, *arguments: str) -> str:
    """Return git's output, or "" if git fails or an argument has a NUL in it."""
    try:
        return run(folder, *arguments)
    except (GitError, ValueError):
        return ""


def run_on_files(folder: Path, *arguments: str, index: Path | None = None, feed: str = "") -> str:
    """Run a git command that handles file content, with the repository's filters disabled."""
    blanks = []
    for entry in run(folder, "config", "--list", "--name-only", "--show-scope").splitlines():
        scope, _, name = entry.partition("\t")
        if name.startswith("filter.") and scope not in ("system", "global"):
            blanks += [f"--config-env={name}={_BLANK}"]
    return run(folder, *blanks, *arguments, index=index, feed=feed)


def with_settings(env: Mapping[str, str], settings: Mapping[str, str]) -> dict[str, str]:
    """Return an environment in which each git command has these settings, over its config."""
    result, known = dict(env), env.get("GIT_CONFIG_COUNT", "")
    for number, (key, value) in enumerate(settings.items(), int(known) if known.isdecimal() else 0):
        result |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        result["GIT_CONFIG_COUNT"] = str(number + 1)
    return result


def status(folder: Path, *options: str) -> str:
    """Run `git status`. It skips the inside of submodules, where git would use their own config."""
    fixed = ("status", "--untracked-files=normal", "--ignore-submodules=dirty")
    return run_on_files(folder, "--no-optional-locks", *fixed, *options)


def head(workspace: Path) -> str | None:
    """Return the HEAD commit, or None outside git and before the first commit."""
    return commit_of(workspace, "HEAD")


def commit_of(workspace: Path, name: str) -> str | None:
    if not (workspace / ".git").exists():
        return None
    try:
        words = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
        return run(workspace, *words).strip()
    except GitError:
        return None


def has_changes(folder: Path) -> bool:
    return bool(status(folder, "--porcelain"))


def clone(source: Path, target: Path, commit: str, branch: str | None) -> None:
    """Make a clone that shares no file with its source, and has no remote to push to."""
    if not re.fullmatch(r"[0-9a-f]{40,64}", commit):
        raise GitError(f"{commit!r} is no commit")
    options = ("--quiet", "--no-checkout", "--no-hardlinks", "--origin=origin")
    run(Path("/"), "clone", *options, "--", str(source), str(target), protocols="file")
    run(target, "checkout", "--quiet", *(["-B", branch] if branch else ["--detach"]), commit)
    run(target, "remote", "remove", "origin")


def visible_files(folder: Path, *, links: bool = False) -> list[str]:
    """List the files below a folder that .gitignore leaves visible, in a repository or outside.

    A link counts if it leads to a file. With `links`, every link counts.
    """
    try:
        listing = run(folder, *_LIST)
        asked_for_by_name = listing in ("", "./\0") and _is_ignored(folder)
    except GitError:  # no repository
        asked_for_by_name = True
    if asked_for_by_name:
        listing = _list_without_repository(folder)
    found = []
    for name in set(listing.split("\0")) - {""}:
        path = f"{folder}/{name}"
        if os.path.isfile(path) or (links and os.path.islink(path)):
            found.append(name)
        # This is a nested repository.
        elif os.path.lexists(f"{path}/.git") and not os.path.islink(path):
            inside = visible_files(Path(path), links=links)
            found += [os.path.join(name, inner) for inner in inside]
    return sorted(found)


def rules_apply(folder: Path) -> bool:
    """Tell whether a repository decides what is visible in a folder, as in `visible_files`.

    None does outside git, or in a folder that is ignored as a whole and was asked for by name.
    """
    try:
        inside, _, prefix = run(
            folder, "rev-parse", "--is-inside-work-tree", "--show-prefix"
        ).partition("\n")
        is_ignored = prefix != "\n" and _is_ignored(folder) and run(folder, *_LIST) in ("", "./\0")
    except GitError:
        return False
    return inside == "true" and not is_ignored


def _is_ignored(folder: Path) -> bool:
    return bool(try_run(folder, "check-ignore", "."))


def _list_without_repository(folder: Path) -> str:
    import tempfile

    with tempfile.TemporaryDirectory() as empty:
        run(Path(empty), "init", "--quiet", "--bare", "--template=")
        return run(folder, f"--git-dir={empty}", "--work-tree=.", *_LIST)

"""Gives a worktree the submodules that the user's checkout has, without the network.

Each is a clone of the checkout's, kept where git would keep it: in `modules/` of the worktree's own
git folder. So it has none of the checkout's hooks or config, and its commits do not touch the
user's. `git submodule update` is not used, since it would obey the URLs of a `.gitmodules` that an
agent may have written.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from wakeline.tools.system import git
from wakeline.tools.system.worktree_records import run_git_locked

_GITLINK = "160000"
_COPIED = r"^(remote\.origin\.url|submodule\..+\.(url|active))$"  # from the source's config


class _Submodule(NamedTuple):
    path: str  # within the repository that holds it
    commit: str
    folder: Path
    git_folder: Path


def check_out(root: Path, source: Path, *, shares_objects: bool = True) -> list[str]:
    """Fill the empty folders of submodules, nested ones too. Return what could not be done."""
    troubles = []
    for module in _declared(root):
        try:
            if not os.path.lexists(module.git_folder) and not any(module.folder.iterdir()):
                _create(module, _repository_with(module, source), shares_objects)
            elif not os.path.lexists(module.git_folder):  # A crash came between the two renames.
                _reconnect(module, source)
            if _is_connected(module):
                troubles += check_out(
                    module.folder, source / module.path, shares_objects=shares_objects
                )
        except (git.GitError, OSError) as error:
            troubles.append(f"the submodule {module.folder} is not checked out: {error}")
    return troubles


def reconnect(root: Path, source: Path, is_copy: bool) -> list[str]:
    """Mend the submodules of a worktree that was moved, or copied from `source`.

    No file of theirs is changed.
    """
    troubles = []
    for module in _declared(root):
        try:
            commit = (is_copy and git.head(source / module.path)) or module.commit
            _reconnect(module._replace(commit=commit), source)
            if _is_connected(module):
                troubles += reconnect(module.folder, source / module.path, is_copy)
        except (git.GitError, OSError) as error:
            troubles.append(f"git cannot use the submodule {module.folder}: {error}")
    return troubles


def unsaved_work(root: Path, source: Path) -> str | None:
    """Say what the repositories inside a worktree hold that would be lost with it."""
    declared = {module.path: module for module in _declared(root)}
    for path in _gitlinks(root):
        module = declared.get(path)
        if module is None or not _is_connected(module):
            if os.path.lexists(root / path / ".git"):
                return "it holds another repository, which was not checked"
            if (root / path).is_dir() and any((root / path).iterdir()):
                return f"{path} has files that git does not track"
        elif git.has_changes(module.folder):
            return f"the submodule {path} has uncommitted changes"
        elif _has_own_commits(module.folder, source / path):
            return f"the submodule {path} has commits that your checkout's lacks"
        elif inside := unsaved_work(module.folder, source / path):
            return inside
    return None


def checked_out(root: Path) -> Iterator[Path]:
    """Yield the folder of each submodule that has its files, nested ones too."""
    for module in filter(_is_connected, _declared(root)):
        yield module.folder
        yield from checked_out(module.folder)


def with_urls(root: Path) -> Iterator[tuple[Path, str, str]]:
    """Yield each submodule's folder, its commit, and its URL as `.gitmodules` has it."""
    for module in _declared(root):
        key = f"submodule.{module.git_folder.relative_to(_git_folder_of(root) / 'modules')}.url"
        url = git.run(root, "config", "--file=.gitmodules", "--default=", "--get", key)
        yield module.folder, module.commit, url.removesuffix("\n")


def _gitlinks(root: Path) -> dict[str, str]:
    """Return the commit of each submodule in the index, by its path."""
    rows = (row.partition("\t") for row in git.run(root, "ls-files", "--stage", "-z").split("\0"))
    return {path: entry.split()[1] for entry, _, path in rows if entry.startswith(_GITLINK)}


def _git_folder_of(checkout: Path) -> Path:
    return Path(git.run(checkout, "rev-parse", "--absolute-git-dir").removesuffix("\n"))


def _declared(root: Path) -> list[_Submodule]:
    """List those of `.gitmodules`, except any whose name or path leads elsewhere."""
    if not (root / ".gitmodules").is_file():
        return []
    root, keys = root.resolve(), r"^submodule\..+\.path$"
    try:
        listing = git.run(root, "config", "--file=.gitmodules", "--null", "--get-regexp", keys)
    except git.GitError:
        return []
    commits, modules, found = _gitlinks(root), _git_folder_of(root) / "modules", []
    for key, _, path in (entry.partition("\n") for entry in listing.split("\0")[:-1]):
        name = key.removeprefix("submodule.").removesuffix(".path")
        places = (root / path, modules / name)
        is_plain = modules in places[1].parents and all(one.resolve() == one for one in places)
        # A git folder within another submodule's could take the place of that one's hooks.
        is_plain &= not any((above / "HEAD").exists() for above in _between(modules, places[1]))
        if path in commits and is_plain and places[0].is_dir():
            found.append(_Submodule(path, commits[path], *places))
    return found


def _between(top: Path, path: Path) -> list[Path]:
    return [above for above in path.parents if top in above.parents]


def _is_connected(module: _Submodule) -> bool:
    try:
        is_linked = (module.folder / ".git").is_file()
        return is_linked and _git_folder_of(module.folder) == module.git_folder
    except git.GitError:
        return False


def _repository_with(module: _Submodule, source: Path) -> Path:
    """Find the same submodule with the commit. A session may have made that in its worktree."""
    if git.commit_of(source / module.path, module.commit) and module.path in _gitlinks(source):
        return source / module.path
    with suppress(git.GitError):
        for row in run_git_locked(source, "worktree", "list", "--porcelain").split("\n"):
            other = Path(row.removeprefix("worktree "))
            has_it = row.startswith("worktree ") and git.commit_of(
                other / module.path, module.commit
            )
            if has_it and module.path in _gitlinks(other):
                return other / module.path
    raise git.GitError(
        f"{source / module.path} lacks its commit; `git submodule update --init --recursive` in "
        "your checkout fetches that for the next worktree"
    )


def _create(module: _Submodule, source: Path, shares_objects: bool) -> None:
    """It is built aside, so that an interruption leaves no half of the files in place."""
    files = module.folder.with_name(f".wakeline-{module.folder.name}")
    shutil.rmtree(files, ignore_errors=True)  # A kill may have left it.
    try:
        _clone(source, files, module, with_files=True, shares_objects=shares_objects)
        files.replace(module.folder)
    finally:
        shutil.rmtree(files, ignore_errors=True)
    _install(module)


def _reconnect(module: _Submodule, source: Path) -> None:
    if not (module.folder / ".git").is_file():
        return
    if not module.git_folder.is_dir():
        with TemporaryDirectory() as aside:
            _clone(_repository_with(module, source), Path(aside, "files"), module, with_files=False)
    _install(module)


def _staging(module: _Submodule) -> Path:
    return module.git_folder.with_name(f"{module.git_folder.name}.incomplete")


def _clone(
    source: Path, files: Path, module: _Submodule, with_files: bool, shares_objects: bool = True
) -> None:
    staging = _staging(module)
    shutil.rmtree(staging, ignore_errors=True)
    staging.parent.mkdir(parents=True, exist_ok=True)
    options = ["--quiet", "--no-checkout", "--template=", "--origin=origin"]
    options += [f"--separate-git-dir={staging}", *([] if shares_objects else ["--no-hardlinks"])]
    git.run(Path("/"), "clone", *options, "--", str(source), str(files), protocols="file")
    (staging / "hooks").mkdir()  # The sandbox can keep only an existing folder read-only.
    git.run(files, "update-ref", "--no-deref", "HEAD", module.commit)
    # Git LFS finds its objects through `origin`, which is still the source.
    options = ["--reset", "--no-recurse-submodules", *(["-u"] if with_files else [])]
    git.run(files, "read-tree", *options, "HEAD")
    with suppress(git.GitError):  # It has none of these keys.
        listing = git.run(source, "config", "--local", "--null", "--get-regexp", _COPIED)
        for key, _, value in (entry.partition("\n") for entry in listing.split("\0")[:-1]):
            git.run(files, "config", "--", key, value)


def _install(module: _Submodule) -> None:
    """Make a submodule's folder name its git folder, and put that in place.

    It has no `core.worktree`, since `git submodule update` would rewrite that setting each time,
    and fail in the sandbox.
    """
    git_folder = module.git_folder if module.git_folder.is_dir() else _staging(module)
    if (config := git_folder / "config").is_symlink():
        raise git.GitError(f"{config} is a link")
    with suppress(git.GitError):  # It is not set.
        git.run(Path("/"), "config", f"--file={config}", "--unset", "core.worktree")
    (pointer := module.folder / ".git").unlink()  # It may be a link.
    pointer.write_bytes(os.fsencode(f"gitdir: {module.git_folder}\n"))
    git_folder.replace(module.git_folder)


def _has_own_commits(folder: Path, theirs: Path) -> bool:
    """Tell whether it has a commit that the same submodule of the user's checkout lacks."""
    refs = git.run(folder, "for-each-ref", "--format=%(objectname)", "refs/heads", "refs/stash")
    tips = {*refs.split(), git.head(folder) or "HEAD"}
    return not all(git.commit_of(theirs, tip) for tip in tips)

"""Notices that a session's folder, repository or store has moved, and follows it when told to.

A log holds absolute paths. After a move they lead nowhere, and after a copy they lead to files
that belong to the original, so a resume checks them first.
"""

import os
import shlex
from pathlib import Path

from msgspec.structs import replace

from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError, WakelineError
from wakeline.events.store import Store
from wakeline.runtime.session.log import Session, loggable
from wakeline.runtime.workspace import worktrees
from wakeline.tools.system import git
from wakeline.tools.system.files import workspace_of


def check(session: Session, home: Path) -> Path:
    """Return the folder that the session works in. Raise `UsageError` if it cannot work there."""
    terms, origin = session.state.terms, session.state.family.origin
    cwd = Path(terms.cwd(session.header) or Path.cwd())
    command = f"wakeline resume {origin.root if origin else session.header.id} --cwd"
    if theirs := _worktree_of_another_store(cwd, session.store):
        ours = _worktrees(session.store, home) / cwd.relative_to(theirs.parent)
        raise UsageError(
            f"this store was copied or moved, and the session's worktree is still {theirs}; to go "
            f"on in this store, run: {command} {shlex.quote(str(ours))}"
        )
    needed = Path(terms.worktree.repository) if terms.worktree else cwd
    if not needed.is_dir():
        what = "repository" if terms.worktree else "folder"
        raise UsageError(
            f"the session's {what} {needed} is gone; put it back and resume, or continue in its "
            f"new place with: {command} DIR"
        )
    return cwd


def move(session: Session, folder: Path, home: Path) -> None:
    """Make a root session and its descendants work in `folder`, as `resume --cwd` asks."""
    state, store, worktree = session.state, session.store, session.state.terms.worktree
    if origin := state.family.origin:
        raise UsageError(
            f"a child session works where its parent does; use --cwd when you resume {origin.root}"
        )
    if theirs := _worktree_of_another_store(folder, store):
        raise UsageError(f"{theirs} is a worktree of another store; give a folder outside it")
    is_own = worktree and folder.is_relative_to(_worktrees(store, home) / session.header.id)
    if not (is_own or folder.is_dir()):
        raise UsageError(f"--cwd {folder} is not a folder")
    if worktree and is_own:
        _move_worktree(session, worktree, Path(worktree.repository), home, folder)
    elif worktree and _has_replaced(workspace_of(folder), worktree):
        _move_worktree(session, worktree, workspace_of(folder), home)
    elif worktree and state.run.started:
        raise UsageError(
            "a run works only on its own branch; give --cwd the new location of its repository, "
            "or its worktree in this store"
        )
    else:
        if worktree:
            session.notify(
                f"the session leaves its worktree; its work so far is in {worktree.path}"
            )
        _log(session, folder)
    _move_children(session, home)


def move_to_host(
    session: Session, project: Path, folder: Path, above: tuple[Path, Path] | None = None
) -> None:
    """Log that a session and its descendants have new worktrees in `folder`. None is made yet.

    `above` is the workspace and the working folder of a child's parent.
    """
    terms, origin = session.state.terms, session.state.family.origin
    root, cwd = above or (project, project)
    repository = root
    if old := terms.worktree:
        root = folder / session.header.id
        cwd = root / Path(terms.cwd(session.header) or old.path).relative_to(old.path)
    if origin:
        session.append(replace(origin, project=str(project)))
    if terms.latest:  # Readers on other machines cannot find the workspace by looking for it.
        session.append(replace(terms.latest, workspace=str(root)))
    _log(session, cwd, old and replace(old, path=str(root), repository=str(repository)))
    session.seal()
    for log in filter(None, map(session.store.log_of, session.state.family.own_ids)):
        with Session.open(log) as child:
            move_to_host(child, project, folder, (root, cwd))


def with_new_paths(arguments: str, session: Session, root: Path) -> str:
    """Replace earlier workspaces with `root`, in the arguments of a call from before a move.

    Otherwise an approved call would fail, and asking again would lead to another move.
    """
    if shlex.quote(str(root)) != str(root) or (given := jsontext.as_object(arguments)) is None:
        return arguments  # The new path would change the meaning of a command.
    text = jsontext.as_text(given)
    for old in session.state.terms.workspaces:
        text = text.replace(jsontext.encode(old).decode()[1:-1], str(root))
    return text


def _worktrees(store: Store, home: Path) -> Path:
    """With `--root`, the store may lie in another home than the current one."""
    return (home if _is_home_of(home, store) else store.root.parent) / "worktrees"


def _is_home_of(home: Path, store: Store) -> bool:
    return os.path.realpath(home / "sessions") == str(store.root)


def _worktree_of_another_store(folder: Path, store: Store) -> Path | None:
    """Return the worktree around `folder` if its session is in this store, and it is not."""
    for path in (folder, *folder.parents):
        is_elsewhere = path.parent.name == "worktrees" and not _is_home_of(path.parents[1], store)
        if is_elsewhere and store.log_of(path.name):
            return path
    return None


def _has_replaced(repository: Path, worktree: v.Worktree) -> bool:
    """Whether the worktree's repository is gone, and this one has its history."""
    is_gone = not Path(worktree.repository).is_dir()
    return is_gone and git.commit_of(repository, worktree.base) is not None


def _move_worktree(
    session: Session, old: v.Worktree, repository: Path, home: Path, cwd: Path | None = None
) -> None:
    if not repository.is_dir():
        raise UsageError(f"the repository {repository} is gone too; give --cwd its new location")
    path = _worktrees(session.store, home) / session.header.id
    inside = Path(session.state.terms.cwd(session.header) or old.path).relative_to(old.path)
    new = replace(old, path=str(path), repository=str(repository))
    if new != old:
        new = worktrees.attach(session, new, Path(old.path))
    _log(session, cwd or path / inside, new)


def _log(session: Session, cwd: Path, worktree: v.Worktree | None = None) -> None:
    terms = session.state.terms
    if (terms.cwd(session.header), terms.worktree) != (str(cwd), worktree):
        session.append(v.Moved(loggable(cwd)))
        if worktree:
            session.append(worktree)
        session.seal()


def _move_children(parent: Session, home: Path) -> None:
    """A repeated `move` finishes this, if a crash or a busy child has cut it short."""
    worktree, above = parent.state.terms.worktree, parent.state.family.origin
    cwd = Path(parent.state.terms.cwd(parent.header) or "")
    root = Path(worktree.path) if worktree else workspace_of(cwd)
    project = above.project if above else worktree.repository if worktree else str(root)
    in_worktree = bool(worktree or (above and above.in_worktree))
    for log in filter(None, map(parent.store.log_of, parent.state.family.own_ids)):
        try:
            with Session.open(log) as child:
                if origin := child.state.family.origin:
                    new = replace(origin, project=project, in_worktree=in_worktree)
                    if new != origin:
                        child.append(new)
                if own := child.state.terms.worktree:
                    was_moved = _has_replaced(root, own) or _worktree_of_another_store(
                        Path(own.repository), child.store
                    )
                    _move_worktree(child, own, root if was_moved else Path(own.repository), home)
                else:
                    _log(child, cwd)
                child.seal()
                _move_children(child, home)
        except WakelineError as error:
            parent.notify(f"the child {log.parent.name} was not moved: {error}")

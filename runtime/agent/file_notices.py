"""Tells the model that files have changed without its doing."""

from collections.abc import Mapping

from wakeline.events import vocabulary as v
from wakeline.events.messages import Source
from wakeline.projections.snapshots import CHANGED_OUTSIDE, RESTORED, Snapshots
from wakeline.tools.system.files import spelt

_MOST_FILES = 50
_NAME_CHARS = 200
_ACTIONS = {
    "undo": "The user undid changes of yours with `wakeline undo`. Do not make them again unasked",
    "redo": "The user brought back changes of yours with `wakeline redo`",
    "merge": "The user copied your work into their own checkout with `wakeline merge`",
}


def due(snapshots: Snapshots, is_turn_start: bool) -> list[v.UserMessage]:
    messages = []
    if snapshots.restores:
        text = "\n".join(map(_restore, snapshots.restores))
        messages.append(v.UserMessage.of(text, Source(RESTORED)))
    if is_turn_start and snapshots.changed_outside:
        text = (
            "These files were changed outside this session, probably by the user. Read one again "
            "before you change it. By their paths in the workspace:\n"
            f"{listed(snapshots.changed_outside)}"
        )
        messages.append(v.UserMessage.of(text, Source(CHANGED_OUTSIDE)))
    return messages


def _restore(data: v.RestoreStarted) -> str:
    files = listed({change.path: change.status for change in data.files})
    return f"{_ACTIONS[data.action]}. In {data.workspace}, that changed:\n{files or 'no file'}"


def printable(name: str) -> str:
    """A name may be a stranger's text, so it is kept short and on one line."""
    name = spelt(name)
    name = name if name.isprintable() else repr(name)
    return name if len(name) <= _NAME_CHARS else f"{name[:_NAME_CHARS]}…"


def listed(files: Mapping[str, str], most: int = _MOST_FILES) -> str:
    names = list(files)[:most]
    rows = [f"- {printable(name)} ({files[name]})" for name in names]
    more = [f"- and {len(files) - len(names)} more"] if len(files) > len(names) else []
    return "\n".join(rows + more)

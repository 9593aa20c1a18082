"""Tells the model that files have changed without its doing."""

from collections.abc import Mapping

from wakeline.events import vocabulary as v
from wakeline.events.messages import Source
from wakeline.projections.snapshots import CHANGED_OUTSIDE, RESTORED, Snapshots

_MOST_FILES = 50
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
            f"before you change it:\n{_listed(snapshots.changed_outside)}"
        )
        messages.append(v.UserMessage.of(text, Source(CHANGED_OUTSIDE)))
    return messages


def _restore(data: v.RestoreStarted) -> str:
    files = _listed({change.path: change.status for change in data.files})
    return f"{_ACTIONS[data.action]}. In {data.workspace}, that changed:\n{files or 'no file'}"


def _listed(files: Mapping[str, v.FileStatus]) -> str:
    names = list(files)[:_MOST_FILES]
    rows = [f"- {name if name.isprintable() else repr(name)} ({files[name]})" for name in names]
    more = [f"- and {len(files) - len(names)} more"] if len(files) > len(names) else []
    return "\n".join(rows + more)

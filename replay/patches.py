"""The diff of each call in a transcript, from its snapshots."""

from collections.abc import Callable
from pathlib import Path

from wakeline.events import vocabulary as v
from wakeline.events.errors import WakelineError
from wakeline.events.store import home
from wakeline.runtime.snapshots.deltas import deltas_of, status_of
from wakeline.runtime.snapshots.history import read_member, repository_named
from wakeline.runtime.snapshots.patches import named_only, patch, secret_test, why_not_shown

_MOST_FILES, _MOST_CHARS = 100, 100_000  # of one call in a transcript


class CallDiffs:
    """Gives the diff of each snapshot in a transcript. It never raises."""

    def __init__(self) -> None:
        self._tests: dict[str, Callable[[str], bool]] = {}

    def __call__(self, log: str, data: v.Snapshot) -> str:
        try:
            return self._diff(Path(log), data)
        except (WakelineError, OSError) as error:
            files = (f"{change.path} was {change.status}\n" for change in data.files[:_MOST_FILES])
            return f"{''.join(files)}[no diff: {error}]"

    def _diff(self, log: Path, data: v.Snapshot) -> str:
        repository = repository_named(data.repository, log, home())
        if (found := deltas_of(repository, [data])) is None:
            raise WakelineError("the snapshot is gone")
        if str(log) not in self._tests:
            member = read_member(log)
            self._tests[str(log)] = secret_test([member], member.root)
        deltas, shown, notes = found[0], [], []
        for name in list(deltas)[:_MOST_FILES]:
            if why := why_not_shown(name, deltas[name], self._tests[str(log)]):
                notes.append(named_only(name, status_of(deltas[name]), why))
            else:
                shown.append(name)
        text = patch(repository, data.base, data.tree, *map(_exactly, shown)) if shown else ""
        if len(text) > _MOST_CHARS or len(deltas) > _MOST_FILES:
            text = text[: text.rfind("\n", 0, _MOST_CHARS) + 1]
            notes.append(f"[clipped; `wakeline changes` shows all {len(deltas):,} files]")
        return (text + "".join(notes)).removesuffix("\n")


def _exactly(name: str) -> str:
    """Return a pathspec for one file. A literal one would also cover a folder of that name."""
    escaped = "".join(char if char == "/" else f"\\{char}" for char in name)
    return f":(glob){escaped}"

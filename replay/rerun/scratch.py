"""The copy of a workspace in which live tools run."""

import re
from collections.abc import Callable
from pathlib import Path

from wakeline.events import jsontext
from wakeline.events.errors import UsageError
from wakeline.replay.rerun.recording import Recording
from wakeline.tools.system import git, submodules


def mover(old: Path, new: Path) -> Callable[[str], str]:
    """Makes the paths in a call's arguments lead into the copy, as far as their text shows them."""
    spellings = [str(old)]
    if old.is_relative_to(Path.home()) and old != Path.home():
        spellings += [
            f"{home}/{old.relative_to(Path.home())}" for home in ("~", "$HOME", "${HOME}")
        ]
    pattern = re.compile(rf"(?<![\w./-])({'|'.join(map(re.escape, spellings))})(?![\w.-])")

    def move(value: object) -> object:
        if isinstance(value, dict):
            return {key: move(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(move, value))
        return pattern.sub(lambda _: str(new), value) if isinstance(value, str) else value

    return lambda text: (
        text if (given := jsontext.as_object(text)) is None else jsontext.as_text(move(given))
    )


def clone(recorded: Recording, target: Path) -> None:
    checkout, remedy = recorded.checkout, "name a folder in its starting state with --workspace"
    if checkout is None:
        raise UsageError(f"the session recorded no commit to start from; {remedy}")
    if checkout.dirty:
        raise UsageError(
            f"the session began with uncommitted changes, which a clone would lack; {remedy}"
        )
    try:
        git.clone(recorded.repository, target, checkout.commit, checkout.branch)
        submodules.check_out(target, recorded.repository, shares_objects=False)
    except git.GitError as error:
        raise UsageError(f"cannot check out {checkout.commit[:12]} ({error}); {remedy}") from None

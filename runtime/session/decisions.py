"""Logs a person's answer to a question, and saves the prefixes that it allows for the project."""

from pathlib import Path

from msgspec.structs import replace

from wakeline.events import vocabulary as v
from wakeline.events.errors import WakelineError
from wakeline.runtime.config.saved_prefixes import SavedPrefixes
from wakeline.runtime.session.log import Session


def record(session: Session, answer: v.ApprovalDecided) -> None:
    """The first answer wins, so this does nothing if the question is no longer open."""
    waiting = session.position.waiting_on(answer.id)
    if waiting is None or waiting.question is None:
        return
    rules, project = waiting.question.prefixes, _project(session)
    if not (answer.allowed and answer.for_project and rules and project):
        session.append(replace(answer, for_project=False))
        return
    session.append(answer)
    session.commit()  # No rule may hold before the log says who allowed it.
    try:
        SavedPrefixes(session.home, Path(project)).add(rules)
    except WakelineError as error:
        session.notify(f"the call is allowed, but {', '.join(rules)} was not saved: {error}")


def _project(session: Session) -> str | None:
    """This goes by the log alone, since mail is also logged without a host."""
    terms, origin = session.state.terms, session.state.family.origin
    if origin:
        return origin.project
    if terms.worktree:
        return terms.worktree.repository
    return terms.latest.workspace if terms.latest else None

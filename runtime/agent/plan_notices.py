"""Tells the model that plan mode has begun or ended. The system prompt stays, and so its cache."""

from wakeline.events import vocabulary as v
from wakeline.events.messages import Source
from wakeline.projections.plan import NOTICE_KIND
from wakeline.projections.state import State

_ON = (
    "Plan mode is on: the user wants a plan before anything changes. Until they approve one, the "
    "workspace is read-only, whatever you were told before. File edits, workers and workflows are "
    "refused, and a command must only read."
)
_SUBMIT = (
    "Study the code first. Then call exit_plan_mode with the whole plan: what changes, in which "
    "files, and how you will check it. Do not ask for approval in a message, since only that call "
    "ends plan mode. If the user has only asked a question, just answer it."
)
_REPORT = "Find out what you can by reading, and say in your answer what you would change."
_OFF = "Plan mode is off. You may change files again, within your usual permissions."


def due(state: State, can_submit: bool) -> list[v.UserMessage]:
    """The notice is repeated if compaction has removed it."""
    plan = state.plan
    is_lost = plan.active and state.surface.latest(NOTICE_KIND) is None
    if plan.active == plan.announced and not is_lost:
        return []
    text = f"{_ON} {_SUBMIT if can_submit else _REPORT}" if plan.active else _OFF
    summary = f"plan mode is {'on' if plan.active else 'off'}"
    return [v.UserMessage.of(text, Source(NOTICE_KIND, form="notice", summary=summary))]

"""Plan mode, as the protocol's session modes."""

from acp import schema

from wakeline.events.errors import UsageError

_CODE, _PLAN = "code", "plan"


def id_of(is_planning: bool) -> str:
    return _PLAN if is_planning else _CODE


def is_plan(mode_id: str) -> bool:
    if mode_id not in (_CODE, _PLAN):
        raise UsageError(f"there is no mode {mode_id!r}; choose `{_CODE}` or `{_PLAN}`")
    return mode_id == _PLAN


def state(current: str) -> schema.SessionModeState:
    available = [
        schema.SessionMode(id=_CODE, name="Code", description="Edit files and run commands."),
        schema.SessionMode(
            id=_PLAN, name="Plan", description="Read only, until you approve a plan."
        ),
    ]
    return schema.SessionModeState(current_mode_id=current, available_modes=available)

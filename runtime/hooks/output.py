"""Reads what a hook has answered, through its exit code and its output."""

import re
from typing import Any, NamedTuple

from wakeline.events import jsontext
from wakeline.runtime.hooks.process import Ended

_PLAIN_CONTEXT = ("SessionStart", "UserPromptSubmit")  # Plain output is for the model.
_CANNOT_BLOCK = ("SessionStart", "Notification")
_OLD_SPELLINGS = {"approve": "allow", "block": "deny"}  # of `decision`, for a call
_MEANT_TO_DECIDE = re.compile(r"""["'](decision|permissionDecision|continue|updatedInput)["']""")


class Answer(NamedTuple):
    decision: str = "pass"
    reason: str = ""
    error: str = ""
    context: str = ""
    system_message: str = ""
    updated_input: dict[str, Any] | None = None


def read(point: str, ended: Ended) -> Answer:
    """A guard that gave no usable answer refuses its call. Any other failure blocks nothing."""
    try:
        if ended.trouble:
            raise ValueError(ended.trouble)
        answer = _from_output(point, ended.stdout)
    except ValueError as error:
        if ended.trouble or ended.code != 2:
            return Answer("deny" if point == "PreToolUse" else "pass", error=str(error))
        answer = Answer()
    if ended.code == 0:
        return answer
    if answer.decision == "stop":
        return Answer("stop", answer.reason, system_message=answer.system_message)
    if ended.code == 2 and point not in _CANNOT_BLOCK:
        decision = "deny" if point == "PreToolUse" else "block"
        return Answer(decision, ended.stderr or answer.reason, system_message=answer.system_message)
    if answer.decision in ("deny", "block", "ask"):
        return Answer(answer.decision, answer.reason, system_message=answer.system_message)
    return Answer(error=f"exited with {ended.code}")


def _from_output(point: str, stdout: str) -> Answer:
    """Raises `ValueError` for a decision that cannot be read."""
    fields = jsontext.as_object(stdout) if stdout.startswith("{") else None
    if fields is None:
        may_decide = stdout.startswith("{") or point == "PreToolUse"
        if may_decide and _MEANT_TO_DECIDE.search(stdout):
            raise ValueError("printed a decision that is not one valid JSON object")
        return Answer(context=stdout if point in _PLAIN_CONTEXT else "")
    specific = fields.get("hookSpecificOutput") or {}
    if not isinstance(specific, dict):
        raise ValueError("printed a `hookSpecificOutput` that is no object")
    answer = Answer(system_message=_text(fields.get("systemMessage")))
    if point == "Notification":
        return answer
    answer = answer._replace(context=_text(specific.get("additionalContext")))
    if fields.get("continue") is False:
        return answer._replace(decision="stop", reason=_text(fields.get("stopReason")))
    if point == "PreToolUse":
        return _about_call(answer, fields, specific)
    if fields.get("decision") == "block" and point not in _CANNOT_BLOCK:
        return answer._replace(decision="block", reason=_text(fields.get("reason")))
    return answer


def _about_call(answer: Answer, fields: dict[str, Any], specific: dict[str, Any]) -> Answer:
    decision = _text(specific.get("permissionDecision") or fields.get("decision"))
    decision = _OLD_SPELLINGS.get(decision, decision)
    if decision not in ("", "allow", "ask", "deny"):
        raise ValueError(f"printed the unknown decision `{decision[:40]}`")
    updated = specific.get("updatedInput")
    if not isinstance(updated, dict | None):
        raise ValueError("printed an `updatedInput` that is no object")
    return answer._replace(
        decision=decision or "pass",
        reason=_text(specific.get("permissionDecisionReason") or fields.get("reason")),
        updated_input=None if decision == "deny" else updated,
    )


def _text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else jsontext.as_text(value)

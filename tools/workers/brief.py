"""Composes a worker's prompt, and reads the verdict that a validator answers with."""

import re

from wakeline.events.vocabulary import Verdict
from wakeline.tools.workers.base import Job

# This comes first, because a CLI treats a prompt that starts with a slash as its own command.
_PREAMBLE = (
    "You are a worker for another coding agent, and nobody can answer a question. Work only in "
    "the current project. Do not commit, push or deploy. End with a short, truthful report."
)
_ROLES = {
    "implement": "Make the change that the task describes, and check it with the tests.",
    "test": "Run the tests, and report what passed and what failed. Fix nothing unless the task "
    "asks you to.",
    "validate": "Review the work that the task describes, and change no file. The last line of "
    "your final message must be either `VERDICT: PASS` or `VERDICT: FAIL`.",
}
_VERDICT = re.compile(r"[ \t#*_`]*VERDICT[*_]*:[ \t*_`]*(PASS|FAIL)[*_`]*(\.|\s+[-–—(].*)?\s*")  # noqa: RUF001
_LOOSE = re.compile(r"(?i)[\W\d_]*(?:\w+ )?VERDICT[*_]*:[\W_]*(FAIL)?")


def compose(job: Job, task: str) -> str:
    if job.persona:
        return f"Answer what follows. Do not push or deploy.\n\n<task>\n{task}\n</task>\n"
    tests = f"\nThe test command is exactly: {job.test_command}" if job.test_command else ""
    return f"{_PREAMBLE}\n\n{_ROLES[job.role]}{tests}\n\n<task>\n{task}\n</task>\n"


def verdict(final_message: str) -> Verdict | None:
    """Return the last verdict.

    A pass must be worded exactly, and a later, loosely worded verdict cancels an earlier one.
    """
    for line in reversed(final_message.split("\n")):
        if found := _VERDICT.fullmatch(line):
            return "PASS" if found[1] == "PASS" else "FAIL"
        if found := _LOOSE.match(line[:200]):
            return "FAIL" if found[1] else None
    return None

"""Tells the model what happens to a program that is not on its list. The gate is asked for that."""

from wakeline.runtime.policy import gate
from wakeline.runtime.policy.gate import GatePolicy
from wakeline.tools.builtin.bash import BASH
from wakeline.tools.contract import Needs
from wakeline.tools.system.shell.facts import CommandFacts


def describe(policy: GatePolicy) -> str | None:
    """Returns None if no list of programs makes a difference. An ancestor's list counts too."""
    lists = [p.role.programs for p in (policy, *policy.ancestors) if p.role.programs is not None]
    if not lists:
        return None
    names = [name for name in lists[0] if all(name in other for other in lists)]
    usual, other = (
        gate.decide(policy, BASH, Needs(command=CommandFacts(programs)))
        for programs in ([], ["an unlisted program"])
    )
    if usual.verdict == other.verdict:
        return None
    listing = ", ".join(names) or "none"
    if other.verdict == "ask":
        return (
            f"Your usual programs: {listing}. You can run any other program too, but the user may "
            "be asked to approve it first, even in a pipe. So prefer these and your other tools "
            "where they do the job."
        )
    has_rules = other.asks and any(name.startswith("bash(") for name in policy.policies)
    exception = ", unless one of the user's rules allows it" if has_rules else ""
    return f"Programs that you can run: {listing}. A command with any other is refused{exception}."

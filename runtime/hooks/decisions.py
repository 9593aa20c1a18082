"""Adds the answers of `PreToolUse` hooks to the gate's decision. It is a pure function."""

from collections.abc import Sequence

from wakeline.events import vocabulary as v
from wakeline.runtime.hooks.base import RULE_PREFIX
from wakeline.runtime.policy.gate import GO_ON, Decision, GatePolicy

_ALLOW, _ASK, _DENY = (RULE_PREFIX + name for name in ("allow", "ask", "deny"))


def combine(decision: Decision, results: Sequence[v.HookResult], policy: GatePolicy) -> Decision:
    """`decision` is about the call as the hooks left it. `results` are in the log's order."""
    if refusal := next((result for result in results if result.objects), None):
        return refuse(refusal)
    if decision.verdict == "refuse":
        return decision
    if asking := next((result for result in results if result.decision == "ask"), None):
        return _ask(decision, f"a hook asks for it: {asking.reason or asking.command}", policy)
    # The gate offers prefixes only if allowing them would settle the whole question.
    if decision.verdict == "ask" and decision.prefixes and _is_allowed(results, policy):
        return Decision("allow", _ALLOW, access=decision.access)
    return decision


def refuse(result: v.HookResult) -> Decision:
    """A hook's reason often says what to do instead, so the model is not told to give up."""
    if result.error:
        cause = ": ".join(filter(None, [result.error, result.stderr_summary]))
        reason = f"the user's hook `{result.command}` must check this call, but it {cause}\n{GO_ON}"
    else:
        verb = "stopped the agent" if result.decision == "stop" else "blocked this call"
        reason = f"a hook {verb}: {result.reason or f'`{result.command}` gave no reason.'}"
    return Decision("refuse", _DENY, reason)


def _ask(decision: Decision, why: str, policy: GatePolicy) -> Decision:
    if any(rule.startswith(("person:", "workflow:")) for rule in decision.asks):
        return decision  # It is a question for a person already.
    if policy.mode != "ask":
        return Decision("refuse", _ASK, f"{why}; but the gate's mode does not ask anyone. {GO_ON}")
    reason = "; ".join(filter(None, [why, decision.reason]))
    return Decision("ask", _ASK, reason, (_ASK, *decision.asks), decision.access)


def _is_allowed(results: Sequence[v.HookResult], policy: GatePolicy) -> bool:
    """An `allow` from before a rewrite was about other arguments.

    The agent can edit what a sandboxed hook calls, so such a hook cannot let a command out.
    """
    is_allowed = False
    for result in results:
        counts = result.decision == "allow" and (policy.sandboxed or not result.sandboxed)
        is_allowed = counts or (is_allowed and not result.arguments)
    return is_allowed

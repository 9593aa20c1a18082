"""One decision before each call: allow, ask or refuse, with the rule that decided.

It is a pure function of the policy, the tool and what the call needs:

1. Some writes are never allowed.
2. The role asks about, or refuses, each category that the call falls in.
3. The tool's class allows it, or asks if it cannot be undone.
4. The user's policies replace step 3, and the asks of step 2. A rule for a command prefix beats
   the policy for `bash`, and settles the ask of `execute`. Claude Code's rules count here too.
5. The mode settles an ask, or leaves it to a person.
"""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

from wakeline.events.vocabulary import Bound, Category, GateMode, Policy, SandboxMode
from wakeline.runtime.config.claude_rules import Rule
from wakeline.runtime.config.prefixes import spell
from wakeline.runtime.config.roles import Permissions, Role
from wakeline.runtime.config.schema import GIT_REFS
from wakeline.runtime.policy import claude_matching, prefix_matching
from wakeline.runtime.policy.protection import Protection
from wakeline.tools.contract import AnyTool, Needs
from wakeline.tools.system.network.hosts import LOOPBACK_NAMES, NO_HOSTS, OpenHosts
from wakeline.tools.system.sandbox.base import Access
from wakeline.tools.system.shell.facts import CommandFacts, SimpleCommand
from wakeline.tools.system.shell.hosts import ANY_HOST, is_allowed

Verdict = Literal["allow", "ask", "refuse"]

_HARMLESS_BUILTINS = ("cd", "pwd", "true", "false", "exit", ":")
_MAX_OFFERED = 8  # commands of a line for which prefixes are offered
GO_ON = "Do not try it again or another way; go on without it, or tell the user what you need."


@dataclass(frozen=True)
class GatePolicy:
    role: Role
    mode: GateMode
    policies: Mapping[str, Policy]
    sandbox: SandboxMode
    sandboxed: bool  # commands really are confined
    in_worktree: bool
    protection: Protection
    ancestors: Sequence["GatePolicy"] = ()
    open_hosts: OpenHosts = NO_HOSTS  # to the sandbox, through its proxy
    has_jobs: bool = False  # One of them may be a server on the loopback.
    saved: Sequence[str] = ()  # the prefix rules that a person has allowed for the project
    claude_rules: Sequence[Rule] = ()

    def under(self, bounds: Sequence[Bound]) -> "GatePolicy":
        """Each ancestor has its say on a call's categories and hosts, and the strictest wins."""
        return replace(self, ancestors=[self._as(bound) for bound in bounds])

    def with_jobs(self) -> "GatePolicy":
        return replace(self, has_jobs=True, ancestors=[one.with_jobs() for one in self.ancestors])

    def with_saved(self, rules: Sequence[str]) -> "GatePolicy":
        ancestors = [one.with_saved(rules) for one in self.ancestors]
        return replace(self, saved=rules, ancestors=ancestors)

    def _as(self, bound: Bound) -> "GatePolicy":
        permissions = Permissions(network=bound.network, approval_required=bound.approval_required)
        # A role that has no shell has no list of programs either, so there the child's own counts.
        tools = (bound.programs or self.role.tools) if bound.lists_programs else ("bash",)
        role = Role(role=bound.role, tools=tools, permissions=permissions)
        protection = replace(self.protection, globs=bound.protected)
        return replace(self, role=role, policies=bound.gate_policies, protection=protection)


class Decision(NamedTuple):
    verdict: Verdict
    rule: str
    reason: str = ""  # of a refusal, for the model; of an ask, for a person
    asks: tuple[str, ...] = ()  # the rules that asked, whether or not the mode has settled it
    access: Access = Access()  # for its command, if it runs
    prefixes: tuple[str, ...] = ()  # of an ask: rules that would settle it if they were saved


def decide(policy: GatePolicy, tool: AnyTool, needs: Needs) -> Decision:
    decision = _decide(policy, tool, needs)
    if decision.verdict == "ask" and needs.command:
        return decision._replace(prefixes=_to_offer(policy, tool, needs, needs.command))
    return decision


def _decide(policy: GatePolicy, tool: AnyTool, needs: Needs) -> Decision:
    if needs.person is not None:
        return Decision("ask", needs.person_rule, needs.person, (needs.person_rule,))
    if refusal := _never(policy, needs):
        return refusal
    categories: set[Category] = set()
    parts = []
    for party in (policy, *policy.ancestors):
        found = dict(reversed(list(_categories(party, needs))))
        categories.update(found)
        for name, why in found.items():
            part = _by_category(party, name, why)
            is_open = name == "execute" and part.verdict == "ask"
            parts.append((_execute_by_prefix(party, needs) if is_open else None) or part)
        parts += _by_ref_change(party, needs)
        parts += _by_strict_prefix(party, needs)
        # A child's more specific rule must not lift an ancestor's refusal.
        if party is not policy and party.policies.get(_policy_name(party, tool, needs)) == "deny":
            parts.append(_by_class(party, tool, needs))
    parts = list(dict.fromkeys([*parts, *_by_strict_claude_rule(policy, tool, needs)]))
    parts.append(_by_class(policy, tool, needs))
    if refusal := next((part for part in parts if part.verdict == "refuse"), None):
        return refusal
    access = _access(policy, needs, categories)
    asking = [part for part in parts if part.verdict == "ask"]
    if not asking:
        return Decision("allow", parts[0].rule, access=access)
    reason = "; ".join(part.reason for part in asking)
    asked = Decision("ask", asking[0].rule, reason, tuple(part.rule for part in asking), access)
    if policy.mode == "ask":
        return asked
    may_be_denied = any(part.rule.startswith("unsure:") for part in asking)
    is_auto = policy.mode == "auto" and not may_be_denied
    if is_auto and _stays_in_worktree(policy, needs, categories, access):
        return asked._replace(verdict="allow", rule="mode:auto")
    return asked._replace(verdict="refuse", rule=f"mode:{policy.mode}")


def refusal_text(decision: Decision) -> str:
    if not decision.asks:
        return f"Refused: {decision.reason} {GO_ON}"
    return (
        f"Refused: this needs approval ({decision.reason}), and the gate's mode does not ask "
        f"anyone. The user can resume with {flags_to_allow(decision)}. {GO_ON}"
    )


def flags_to_allow(decision: Decision) -> str:
    """Name the flags with which a call that the mode refused could run."""
    if any("claude:" in rule for rule in decision.asks):  # `--allow` cannot lift such a rule.
        return "`--gate ask`"
    names = " ".join(f"--allow {shlex.quote(rule.partition(':')[2])}" for rule in decision.asks)
    return f"`--gate ask` or `{names}`"


def _never(policy: GatePolicy, needs: Needs) -> Decision | None:
    protection = policy.protection
    named = needs.command.files if needs.command and not policy.sandboxed else ()
    for name in map(str, (*needs.reads, *needs.writes, *needs.aliases, *named)):
        if protection.is_token_store(name):
            return Decision("refuse", "never:hidden", f"{name} holds the user's MCP sign-ins.")
        if protection.is_withheld(name):
            return Decision("refuse", "never:hidden", f"the worker keeps {name} to itself.")
        if protection.hidden.covers(name):
            return Decision("refuse", "never:hidden", f"the user's `hidden_paths` hides {name}.")
    for path in needs.writes:
        if policy.sandbox == "read-only":
            return Decision("refuse", "never:read-only", "this session is read-only.")
        if not protection.is_inside(path):
            reason = f"{path} is outside the workspace; write under {protection.workspace}."
            return Decision("refuse", "never:outside-workspace", reason)
        if protection.is_control_file(path):
            reason = f"{path} controls git or wakeline, so only the user may write it."
            return Decision("refuse", "never:control-file", reason)
    return None


def _categories(policy: GatePolicy, needs: Needs) -> Iterator[tuple[Category, str]]:
    role, protection, command = policy.role, policy.protection, needs.command
    for path in needs.reads:
        if not protection.is_inside(path) and not protection.is_open_to_read(path):
            yield "protected", f"it reads {path}, outside the workspace"
    named = [*needs.reads, *needs.writes, *needs.aliases, *(command.files if command else ())]
    for name in filter(protection.is_secret, map(str, named)):
        yield "protected", f"it uses the protected file {name}"
    for name in _written(needs):
        if protection.is_guarded(name):
            yield "protected", f"it changes {name}, which starts programs or grants permissions"
    for host in needs.hosts:
        is_inside = _is_left_to_proxy(policy, needs, host) or _is_a_jobs(policy, needs, host)
        if not (is_inside or is_allowed(host, role.permissions.network)):
            yield "network", "it uses the network" if host == ANY_HOST else f"it contacts {host}"
    if command is None:
        return
    if role.programs is not None:
        for program in command.programs:
            if program not in role.programs and program not in _HARMLESS_BUILTINS:
                yield "execute", f"`{program}` is not among {', '.join(role.programs)}"
        yield from (("execute", why) for why in command.unvouched)
    yield from (("deploy", why) for why in command.deploys)
    yield from (("push", why) for why in command.pushes)


def _written(needs: Needs) -> list[str]:
    command = needs.command
    return [
        *map(str, needs.writes),
        *(command.written if command and not command.only_reads else ()),
    ]


def _is_a_jobs(policy: GatePolicy, needs: Needs, host: str) -> bool:
    """A command with the whole network would run apart, where it could not reach a job's server."""
    return bool(needs.command) and policy.has_jobs and host in (*LOOPBACK_NAMES, "0.0.0.0")


def _is_left_to_proxy(policy: GatePolicy, needs: Needs, host: str) -> bool:
    """Return whether a command can do without the whole network, as far as this host goes.

    An unknown host, such as an install's registry, needs no question, since the proxy refuses
    those that are not open. A loopback name means the sandbox's own, unless it is open.
    """
    command, hosts = needs.command, policy.open_hosts
    if not (command and hosts and policy.sandboxed) or command.bypasses_proxy:
        return False
    return host in (ANY_HOST, *LOOPBACK_NAMES) or hosts.has_host(host)


def _by_category(policy: GatePolicy, category: Category, why: str) -> Decision:
    role = policy.role
    if category not in role.permissions.approval_required:
        reason = (
            f"{why}, and the role `{role.role}` has no `{category}` permission. The user can add "
            "it to the role's `permissions.approval_required`."
        )
        return Decision("refuse", f"role:{category}", reason)
    asking = Decision("ask", f"role:{category}", f"{category}: {why}")
    return _by_policy(policy, category, asking.reason) or asking


def _by_ref_change(policy: GatePolicy, needs: Needs) -> list[Decision]:
    """A user who has allowed `protected` meant files, so that does not settle this ask."""
    if not (policy.in_worktree and (command := needs.command)):
        return []
    reasons = command.ref_changes[:1]
    # A command that may change the user's refs sees their stash too.
    if command.changes_stash and (reasons or not policy.sandboxed):
        reasons.append("it changes your stash, which all worktrees share")
    if not reasons:
        return []
    why = ", and ".join(reasons)
    if (as_protected := _by_category(policy, "protected", why)).verdict == "refuse":
        return [as_protected]
    asking = Decision("ask", f"role:{GIT_REFS}", f"protected: {why}")
    return [_by_policy(policy, GIT_REFS, asking.reason) or asking]


def _by_strict_prefix(policy: GatePolicy, needs: Needs) -> Iterator[Decision]:
    """Apply the prefix rules that ask or deny."""
    if needs.command is None:
        return
    strict = (name for name, value in policy.policies.items() if value != "auto")
    for name, words in prefix_matching.parsed(strict).items():
        match prefix_matching.catches(words, needs.command):
            case "yes":
                yield from filter(
                    None, [_by_policy(policy, name, f"`gate_policies` asks for `{name}`")]
                )
            case "maybe":
                kind = "unsure" if policy.policies[name] == "deny" else "policy"
                why = f"its text does not show whether it falls under `{name}`"
                yield Decision("ask", f"{kind}:{name}", why)


def _by_strict_claude_rule(policy: GatePolicy, tool: AnyTool, needs: Needs) -> Iterator[Decision]:
    for rule in (rule for rule in policy.claude_rules if rule.kind != "allow"):
        name, where = f"claude:{rule.text}", f"`{rule.text}` in {rule.file}"
        match claude_matching.catches(rule, tool.name, needs, policy.protection.roots):
            case "yes" if rule.kind == "deny":
                yield Decision("refuse", name, f"the user's rule {where} denies it.")
            case "yes":
                yield Decision("ask", name, f"the rule {where} asks for it")
            case "maybe":
                why = f"its text does not show whether it falls under {where}"
                yield Decision("ask", f"unsure:{name}" if rule.kind == "deny" else name, why)


def _execute_by_prefix(policy: GatePolicy, needs: Needs) -> Decision | None:
    """Only the commands that the role's list of programs leaves out need a rule."""
    assert needs.command is not None
    known = (*(policy.role.programs or ()), *_HARMLESS_BUILTINS)
    commands = [
        command
        for command in needs.command.commands
        if command.is_unvouched or (command.is_listed and command.words[0].text not in known)
    ]
    return _by_covering_prefix(policy, needs.command, commands)


def _bash_by_prefix(policy: GatePolicy, line: CommandFacts) -> Decision | None:
    """A rule says nothing about a redirection, or about a folder outside the workspace."""
    if line.redirects or not all(policy.protection.is_inside(Path(f)) for f in line.folders):
        return None
    commands = [one for one in line.commands if one.words[0].text not in _HARMLESS_BUILTINS]
    return _by_covering_prefix(policy, line, commands)


def _by_covering_prefix(
    policy: GatePolicy, line: CommandFacts, commands: Sequence[SimpleCommand]
) -> Decision | None:
    """Allow, if a rule covers each of the commands. A rule that asks has its own say as well."""
    written = [name for name, value in policy.policies.items() if value != "deny"]
    # Only a rule that was written beside `bash: deny` is meant as an exception to it.
    is_denied = policy.policies.get("bash") == "deny"
    saved, adopted = ((), ()) if is_denied else (policy.saved, policy.claude_rules)
    rules = prefix_matching.parsed([*written, *saved])
    if line.is_doubted or line.destroys or line.discards or not commands:
        return None
    names = []
    for command in commands:
        if name := prefix_matching.covering(rules, command):
            names.append(f"policy:{name}" if name in written else f"project:{name}")
        elif rule := claude_matching.covering(adopted, command):
            names.append(f"claude:{rule.text}")
        else:
            return None
    return Decision("allow", ", ".join(dict.fromkeys(names)))


def _to_offer(
    policy: GatePolicy, tool: AnyTool, needs: Needs, line: CommandFacts
) -> tuple[str, ...]:
    """Propose a rule for each command, and keep those without which the call would still ask."""
    from wakeline.tools.system.shell.suggestions import prefix_for  # It imports the parser.

    def is_settled_by(rules: Sequence[str]) -> bool:
        return _decide(policy.with_saved([*policy.saved, *rules]), tool, needs).verdict == "allow"

    if len(line.commands) > _MAX_OFFERED:
        return ()
    found = (prefix_for(command, line.commands) for command in line.commands)
    rules = list(dict.fromkeys(spell(words) for words in found if words))
    if not is_settled_by(rules):
        return ()
    for rule in rules[::-1]:
        if is_settled_by(others := [other for other in rules if other != rule]):
            rules = others
    return tuple(rules)


def _by_class(policy: GatePolicy, tool: AnyTool, needs: Needs) -> Decision:
    if needs.command and (decision := _bash_by_prefix(policy, needs.command)):
        return decision
    name = _policy_name(policy, tool, needs)
    if decision := _by_policy(policy, name, f"`gate_policies` asks for `{name}`"):
        return decision
    if needs.command and needs.command.destroys and policy.sandbox != "read-only":
        why = f"{needs.command.destroys[0]}, which cannot be undone"
        return Decision("ask", f"irreversible:{tool.name}", why)
    effect = "workspace" if needs.command and policy.sandboxed else tool.effect
    if effect != "irreversible":
        return Decision("allow", f"class:{effect}")
    for rule in policy.claude_rules if needs.command is None else ():
        if rule.kind == "allow" and claude_matching.names_tool(rule, tool.name):
            return Decision("allow", f"claude:{rule.text}")
    why = "the command is not sandboxed" if needs.command else f"`{tool.name}` cannot be undone"
    return Decision("ask", f"irreversible:{tool.name}", why)


def _policy_name(policy: GatePolicy, tool: AnyTool, needs: Needs) -> str:
    """Return the most specific of a call's names that has a policy."""
    names = (tool.name, *needs.policies, tool.follows or tool.name)
    return next((name for name in names if name in policy.policies), tool.name)


def _by_policy(policy: GatePolicy, name: str, why_ask: str) -> Decision | None:
    match policy.policies.get(name):
        case "auto":
            return Decision("allow", f"policy:{name}")
        case "ask":
            return Decision("ask", f"policy:{name}", why_ask)
        case "deny":
            return Decision(
                "refuse", f"policy:{name}", f"the user's `gate_policies` deny `{name}`."
            )
    return None


def _access(policy: GatePolicy, needs: Needs, categories: set[Category]) -> Access:
    outward = bool(categories & {"push", "deploy"})
    parties = (policy, *policy.ancestors)
    online = all(ANY_HOST in party.role.permissions.network for party in parties)
    network = outward or "network" in categories or online
    if (command := needs.command) is None:
        return Access(network)
    return Access(
        network,
        credentials=outward and command.plain,
        all_refs=bool(command.ref_changes),
        new_refs=tuple(command.new_refs),
        skips_tags=command.fetches and not command.ref_changes,
        named_files=command.files if "protected" in categories else (),
        unguarded=tuple(map(Path, filter(policy.protection.is_guarded, _written(needs)))),
    )


def _stays_in_worktree(
    policy: GatePolicy, needs: Needs, categories: set[Category], access: Access
) -> bool:
    """Only what a call's needs prove. A tool that declares none proves nothing."""
    if not policy.in_worktree or categories - {"execute"} or needs.hosts:
        return False
    if needs.command:
        return policy.sandboxed and not (access.network or access.all_refs)
    return bool(needs.reads or needs.writes)

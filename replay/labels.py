"""Short phrases that every view of a log shares."""

import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import cache

from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.events.attachments import in_message
from wakeline.events.messages import Message
from wakeline.projections.status import without_flags
from wakeline.projections.summary import Child, Summary
from wakeline.tools.mcp import names as mcp

_MAIN_ARGUMENTS = (
    "command", "cmd", "file_path", "filePath", "pattern", "url", "name", "worker", "description",
    "input", "workflow", "run_id", "question", "query", "text", "job_id",
)  # fmt: skip
_HOOK_VERBS = {
    "allow": "allowed",
    "ask": "asked",
    "deny": "blocked",
    "block": "blocked",
    "stop": "stopped the agent",
}
_SENDERS = {
    "system-prompt": "system prompt",
    "runtime-context": "runtime context",
    "git-status": "git status",
    "command-text": "text of the command",
    "command-failed": "failed command",
    "skill-invocation": "text of the skill",
    "skill-catalog": "list of skills",
    "compact-checkpoint": "summary of the earlier conversation",
}
_NODE_REASONS = {"declined": "declined", "revise": "asked for changes", "stale": "is out of date"}


def call_label(name: str, arguments: str) -> str:
    """A call by its tool and the argument that says the most."""
    given = jsontext.as_object(arguments)
    if given is None:
        return f"{name} {arguments}"
    main = next((given[key] for key in _MAIN_ARGUMENTS if isinstance(given.get(key), str)), None)
    match given if main is None else None:
        case {"questions": [{"question": str(first)}, *_]}:
            main = first
        case {"plan": str(plan)}:
            main = plan.lstrip("# \n").partition("\n")[0]
        case dict() if given and mcp.is_valid(name):  # A server chooses its own argument names.
            main = jsontext.as_text(given)[:200]
    return f"{name} {main}" if main else name


def project_offer(prefixes: Sequence[str]) -> str:
    """The answer that allows rules such as `bash(npm test:*)` from now on."""
    commands = (f"`{rule.removeprefix('bash(').removesuffix(':*)')}`" for rule in prefixes)
    return f"always for {', '.join(commands)} in this project"


def decider_label(by: v.Decider) -> str:
    return f"the rule {by.name}" if by.kind == "rule" else f"{by.name} ({by.channel})"


def sender_label(message: Message, in_child: bool = False) -> str:
    source = message.source
    if source.kind == "user":
        return (
            f"user (via {source.channel})" if source.channel else "parent" if in_child else "user"
        )
    if source.changes is not None:
        files = [
            f"{change.path} removed" if change.action == "remove" else change.path
            for change in source.changes
        ]
        return f"instructions ({', '.join(files) or 'none'})"
    sender = f" from {source.sender_session_id}" if source.sender_session_id else ""
    return _SENDERS.get(source.kind, source.kind) + sender


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable_name(name: str) -> str:
    """A file's name on one line."""
    return name if name.isprintable() else repr(name)


def verdict_label(verdict: str) -> str:
    return "no verdict" if verdict == "none" else f"verdict {verdict}"


def child_status(child: Child) -> str:
    """A validator that ran to its end is known by its verdict, since `completed` is no pass."""
    has_verdict = child.status == "completed" and child.verdict
    return verdict_label(str(child.verdict)) if has_verdict else child.status


def _files(files: Sequence[v.FileChange]) -> str:
    return _names([change.path for change in files])


def _names(files: Sequence[str]) -> str:
    names = [printable_name(name) for name in files[:10]]
    more = f" and {len(files) - len(names):,} more" if len(files) > len(names) else ""
    return (", ".join(names) or "no file") + more


def _said(message: Message) -> str:
    """The images come first, since a view may cut the text short."""
    return " ".join([*(f"[{image.label}]" for image in in_message(message)), message.text])


def describe(event: v.Event) -> str:
    """The gist of any event. It may be long, and has to be made safe to print."""
    match data := event.data:
        case v.UserMessage():
            return f"{sender_label(data)}: {_said(data)}"
        case v.AssistantMessage(message=message):
            calls = [f"→ {call_label(call.name, call.arguments)}" for call in message.calls]
            return " ".join([message.text, *calls]).strip()
        case v.ToolResult(message=message):
            return f"error: {message.text}" if message.is_error else _said(message)
        case v.SystemMessage(message=message) | v.DeveloperMessage(message=message):
            return message.text
        case v.ToolCall():
            return call_label(data.name, data.effective_arguments)
        case v.HookInvoked():
            return f"{_hook(data)} started"
        case v.HookResult():
            return _hook_result(data)
        case v.TurnStart():
            return f"turn {data.turn}"
        case v.StepStart() | v.StepEnd():
            return f"step {data.turn}.{data.step}"
        case v.TurnEnd(reason=reason):
            why = reason.error.message if reason.error else without_flags(reason.message or "")
            return f"turn {data.turn} ended: {reason.kind}" + (f" ({why})" if why else "")
        case v.RequestHeader(header=header):
            return f"{header.config} with {count(len(header.tools or ()), 'tool')}"
        case v.Retry():
            return (
                f"retry {data.retry} in {data.delay_ms / 1000:.1f} s, after: {data.failure.message}"
            )
        case v.ProviderSilent():
            return f"{data.model} has been silent for {data.seconds:g} s; still waiting"
        case v.RequestAdapted():
            return f"the request was changed to suit the server, after: {data.reason}"
        case v.Shortened():
            messages = count(len(data.message_ids), "message")
            return f"{messages} shortened for the model, to {data.max_bytes:,} bytes a part"
        case v.RequestContext() if data.context_window:
            return f"the context window is {count(data.context_window, 'token')}"
        case v.ApprovalAsked():
            return f"asked {data.id} ({data.reason or data.tool_name})"
        case v.CommandRun():
            return f"/{data.name}{data.args or ''}"
        case v.CommandDone():
            return data.text or f"the command ended: {data.kind}"
        case v.PlanMode():
            return f"plan mode is {'on' if data.active else 'off'}"
        case v.ApprovalDecided(answers=[_, *_], decided_by=v.Decider() as person):
            return f"answered by {decider_label(person)}"
        case v.ApprovalDecided():
            verdict = (
                "allowed for the session" if data.for_session and data.allowed else data.outcome
            )
            verdict = "allowed for the project" if data.for_project and data.allowed else verdict
            by = f" by {decider_label(data.decided_by)}" if data.decided_by else ""
            return f"{verdict}{by}" + (f": {data.note}" if data.note else "")
        case v.EndSeed():
            return "forked here: all before is inherited" if data.inherited else "resumed"
        case v.CompactionEnd():
            return f"compaction failed: {data.error}" if data.error else "conversation compacted"
        case v.CompactionPrune():
            return "an earlier result was trimmed for the model"
        case v.Terms():
            sandbox = "sandboxed" if data.sandboxed else "not sandboxed"
            allowed = [f"{name}: {policy}" for name, policy in data.gate_policies.items()]
            return ", ".join([f"role {data.role}", f"gate {data.gate_mode}", sandbox, *allowed])
        case v.CancelRequested():
            return f"cancelled by {decider_label(data.by)}"
        case v.Moved():
            return f"moved to {data.cwd}"
        case v.Worktree():
            return f"worktree on the branch {data.branch}"
        case v.SummaryRequested():
            return f"{data.route} is asked to summarize {count(len(data.seqs), 'message')}"
        case v.SummaryFailed():
            wait = (
                "" if data.retry_in_ms is None else f" (retry in {data.retry_in_ms / 1000:.1f} s)"
            )
            return f"no summary from {data.model}: {data.reason}{wait}"
        case v.CommandStarted():
            return f"`{data.command}` started"
        case v.WorktreeSetup():
            return f"setup `{data.command}` exited with {data.exit_code}"
        case v.HostContacted():
            why = f": {data.reason}" if data.reason else ""
            return f"{data.host}, port {data.port}, was {data.outcome}{why}"
        case v.Origin():
            return f"{data.kind} {' > '.join(data.lineage)} of {data.parent}"
        case v.ChildStarted():
            return f"{data.kind} {data.name} ({data.template}): {data.id}"
        case v.WorkerStarted():
            terminal = data.terminal or "no terminal"
            return f"{data.worker} {data.role} in {terminal}, {data.id}: {data.task}"
        case v.WorkerEnded():
            return _worker_end(data)
        case v.RunStarted():
            return f"a run of the workflow {data.workflow.get('workflow')}"
        case v.NodeStarted():
            return f"{data.type} {data.node} started"
        case v.NodeEnded():
            output = "" if data.output is None else " ".join(jsontext.as_text(data.output).split())
            status = _NODE_REASONS.get(data.reason or "", data.shown_status)
            output = output.removeprefix("denied").removeprefix(": ") if data.reason else output
            return f"{data.node} {status}" + (f": {output[:300]}" if output else "")
        case v.NodeAttemptDiscarded():
            return f"{data.node} ended before it had read a note, so that attempt was discarded"
        case v.Steered():
            return f"steered via {data.source}{'' if data.visits else ', to no task'}: {data.note}"
        case v.RunEnded() | v.TaskAssigned() | v.TaskFinished():
            return ""
        case v.Baseline():
            return f"{count(len(data.dirty), 'file')} with uncommitted changes"
        case v.JobRegistered():
            return f"{data.job_id} started: {data.label}"
        case v.JobSettled():
            return f"{data.job_id} {data.status}: {data.detail}"
        case v.SnapshotsStarted():
            return f"the first snapshot of the files is {data.tree[:12]}"
        case v.SnapshotsStopped():
            return data.reason
        case v.Snapshot(by="outside"):
            return f"changed outside the session: {_files(data.files)}" if data.files else ""
        case v.Snapshot() if data.is_by_hook:
            return f"changed by a hook: {_files(data.files)}"
        case v.Snapshot():
            return f"changed by a call: {_files(data.files)}"
        case v.RestoreStarted():
            return f"{data.action}{' --force' if data.forced else ''}: {_files(data.files)}"
        case v.RestoreEnded():
            return "the files are written"
        case v.Checkout():
            return f"began on {data.commit[:12]}" + (
                ", with uncommitted changes" if data.dirty else ""
            )
        case v.Forked():
            return f"forked from {data.source} at seq {data.at_seq}"
        case v.Imported():
            return f"imported from {data.source_path} ({data.format})"
        case v.Repaired():
            return f"repaired from {data.original}; lost: {'; '.join(data.lost) or 'nothing'}"
        case v.SetAside():
            return f"an event was set aside: {data.reason}"
    return jsontext.encode(data.value if isinstance(data, v.Opaque) else data).decode()


def is_feed(event: v.Event) -> bool:
    """The two lines of a worker, which are shown whole."""
    return isinstance(event.data, v.WorkerStarted | v.WorkerEnded)


def is_hook_news(data: v.HookResult) -> bool:
    """A hook that has passed in silence gets no line in a transcript."""
    return bool(data.decision != "pass" or data.error or data.arguments or data.system_message)


def is_live_hook_news(data: v.HookResult) -> bool:
    """A live view shows a call's question or refusal, and a cancellation, by themselves."""
    has_more = data.arguments or data.system_message
    is_shown = data.decision in ("allow", "ask", "deny") and not has_more
    return is_hook_news(data) and not is_shown and data.subject is not None


def _hook(data: v.HookInvoked | v.HookResult) -> str:
    command = " ".join((data.command or data.handler_id).split())
    return f"{data.point} hook `{command if len(command) <= 80 else command[:79] + '…'}`"


def _hook_result(data: v.HookResult) -> str:
    if data.error:
        news = [": ".join(filter(None, [data.error, data.stderr_summary]))]
    elif data.decision != "pass":
        verb = _HOOK_VERBS.get(data.decision, data.decision)
        news = [": ".join(filter(None, [verb, data.reason]))]
    else:
        news = []
    news += [f"rewrote the call to {data.arguments}"] if data.arguments else []
    news += [f"says: {data.system_message}"] if data.system_message else []
    return f"{_hook(data)} {'; '.join(news) or 'passed'}"


def _worker_end(data: v.WorkerEnded) -> str:
    facts = [f"{data.id} {data.status}"]
    facts += [] if data.exit_code is None else [f"exit {data.exit_code}"]
    facts += [] if data.duration_ms is None else [f"{data.duration_ms / 1000:.1f} s"]
    facts += [f"verdict {data.verdict}"] if data.verdict else []
    last_words = " ".join(data.tail.split())[-120:]
    if not data.verdict and re.search(r"(?i)verdict\W*(pass|fail)", data.tail):
        why = "only a validator's unconditional last word does"
        why = why if data.status == "COMPLETED" else "it did not complete"
        facts.append(f"its verdict does not count ({why})")
    changed = f"changed {_names(data.files)}" if data.files else ""
    return " · ".join(filter(None, [", ".join(facts), changed, last_words, data.evidence]))


def type_fits(type_: str, patterns: Sequence[str]) -> bool:
    """A pattern is a type, a glob such as `tool/*`, or just `tool`. No patterns fit every type."""
    names = (type_, type_.partition("/")[0], type_.removeprefix(v.OWN_PREFIX))
    return not patterns or any(fnmatchcase(name, p) for name in names for p in patterns)


def type_filter(patterns: Sequence[str]) -> Callable[[v.Event], bool]:
    fits = cache(lambda type_: type_fits(type_, patterns))
    return lambda event: fits(event.type)


def dollars(amount: float | None, unknown: str = "unknown") -> str:
    """Every view rounds a total in this way, so that all show the same figure."""
    return unknown if amount is None else f"${amount:,.{4 if 0 < amount < 0.01 else 2}f}"


def tree_cost(summary: Summary, unknown: str = "cost unknown") -> str:
    """What a session cost with its descendants."""
    if summary.tree_cost_usd is None and summary.known_usd:
        return f"{dollars(summary.known_usd)} + {unknown.removeprefix('cost ')}"
    return dollars(summary.tree_cost_usd, unknown)

"""Reports facts about what a session did. They are not verdicts, so none of them is an error."""

import re

from wakeline.events import jsontext, secrets
from wakeline.events import vocabulary as v
from wakeline.events.messages import Call
from wakeline.events.position import Position
from wakeline.projections.activity import written_path
from wakeline.projections.family import NOTICE_KIND
from wakeline.projections.summary import Summary
from wakeline.replay.audit.findings import MAX_PER_CODE, Findings, Severity
from wakeline.replay.labels import call_label, count, describe

REPEATS = 3  # of the same call in a row

_TEST_COMMAND = re.compile(
    r"""(?:^|[\n;&|(]) \s*
    (?: (?:\w+=\S* | timeout\ \S+ | npx | \w+\ (?:run|exec) | \S*python\S*(?:\ -\w)*\ -m) \s+ )*
    (?:\S*/)?
    (?: pytest | unittest | tox | nox | jest | vitest | mocha | rspec | phpunit | ctest | prove
      | (?:npm|pnpm|yarn|bun)(?:\ run)?\ test\S* | node\ --test | (?:make|just)\ (?:test|check)\S*
      | (?:cargo|go|dotnet|mvnw?|gradlew?|mix|swift|deno|rake|bazel)\ (?:test|nextest)
    ) (?:$|[\s;&|)])""",
    re.VERBOSE,
)
_ENDED = ("completed", "failed")


class Conduct:
    def __init__(self, summary: Summary, findings: Findings) -> None:
        self._summary = summary
        self._add = findings.add
        self._secrets: set[str] = set()
        self._last_call: object = None
        self._repeats = 0
        self._questions: dict[str, v.Event] = {}  # that are open
        self._test_command: str | None = None
        self._tested = False
        self._untested: dict[str, None] = {}
        self._last_edit: v.Event | None = None
        self._ended = {child.id for child in summary.children if child.status in _ENDED}
        self._undelivered: dict[str, v.Event] = {}  # children in the background, by id
        self._last: v.Event | None = None
        self._open_restore: v.Event | None = None
        self._without_input: dict[str, v.Event] = {}  # other agents' replies, by id

    def event(self, event: v.Event, at: Position) -> None:
        """Check an event. `at` is the position before the event."""
        self._last = event
        self._look_for_secrets(event)
        match data := event.data:
            case v.ToolCall():
                self._count_repeats(data, event)
            case v.ToolResult() if event.surface_op == "append":
                open_call = at.calls.get(data.message.tool_call_id or "")
                self._result(open_call.call if open_call else Call("", "a call", "{}"), data, event)
            case v.UserMessage(source=source) if source.kind == NOTICE_KIND:
                self._undelivered.pop(source.sender_session_id or "", None)
            case v.SubagentCatalog(mode="continuable"):
                self._undelivered[data.child_id] = event
            case v.ChildStarted():
                self._undelivered[data.id] = event
            case v.ChildReported() | v.ChildRemoved():
                self._undelivered.pop(data.id, None)
            case v.EndSeed(inherited=True):
                self._undelivered.clear()
            case v.AssistantMessage(usage=usage) | v.RequestCounted(usage=usage) if (
                usage and usage.estimated and usage.reply_id
            ):
                self._without_input[usage.reply_id] = event
                if usage.prompt_tokens:
                    del self._without_input[usage.reply_id]
            case v.ApprovalAsked():
                self._questions[data.id] = event
            case v.ApprovalDecided():
                asked = self._questions.pop(data.id, None)
                message = f"{describe(event)}{_saved(asked, data)}: {_subject(asked, at)}"
                self._add("note", "approval", message, event)
            case v.TurnEnd() if data.reason.kind in ("error", "max-tokens"):
                self._add("warning", "turn-failed", describe(event), event)
            case v.HookResult() if data.error:
                self._add("warning", "hook-failed", describe(event), event)
            case v.HookResult() if data.objects:
                self._add("note", "hook-blocked", describe(event), event)
            case v.HookResult() if data.arguments:
                self._add("note", "hook-rewrote", describe(event), event)
            case v.Retry():
                self._add("note", "retry", describe(event), event)
            case v.WorkerEnded() if data.status != "COMPLETED" or data.verdict == "FAIL":
                self._add("note", "worker-failed", describe(event), event)
            case v.Snapshot(by="call", certain=False) if data.files:
                self._untested |= dict.fromkeys(change.path for change in data.files)
                self._last_edit = event
            case v.SnapshotsStopped():
                self._add("note", "no-snapshots", data.reason, event)
            case v.RestoreStarted():
                self._open_restore = event
            case v.RestoreEnded():
                self._open_restore = None
            case v.Terms():
                self._test_command = data.test_command

    def finish(self, at: Position) -> None:
        summary = self._summary
        if at.in_turn and summary.status == "crashed":
            message = f"turn {at.turn} is open, and has no host"
            self._add("warning", "open-turn", message, self._last)
        if partial := list(self._without_input.values()):
            message = f"the input tokens of {count(len(partial), 'request')} were not recorded"
            self._add("note", "partial-counts", message, partial[0])
        for pending in at.calls.values():
            if pending.may_have_run and not pending.child and summary.status != "running":
                message = f"{_label(pending.call)} started at seq {pending.seq} and has no result"
                self._add("warning", "outcome-unknown", message, self._last)
        for question in summary.questions:
            if asked := self._questions.get(question.id):
                self._add("note", "open-question", describe(asked), asked)
        for child_id, started in self._undelivered.items():
            if child_id in self._ended and summary.status != "running":
                message = f"the child {child_id} has ended, and this session was never told"
                self._add("warning", "undelivered-child", message, started)
        if restore := self._open_restore:
            message = f"it was interrupted; run the command again to finish the {describe(restore)}"
            self._add("warning", "open-restore", message, restore)
        if self._untested:
            when = "after the last test run" if self._tested else "and no test run was seen"
            message = f"edited {when}: {', '.join(self._untested)}"
            severity: Severity = "warning" if self._tested else "note"
            self._add(severity, "untested-edits", message, self._last_edit)

    def _look_for_secrets(self, event: v.Event) -> None:
        if len(self._secrets) > MAX_PER_CODE:
            return
        for kind, value in secrets.find(event.line.decode(errors="replace")):
            if value not in self._secrets:
                self._secrets.add(value)
                self._add(
                    "warning", "secret", f"{event.type} is the first to contain {kind}", event
                )

    def _count_repeats(self, data: v.ToolCall, event: v.Event) -> None:
        call = (data.name, jsontext.as_object(data.arguments) or data.arguments)
        self._repeats = self._repeats + 1 if call == self._last_call else 1
        self._last_call = call
        if self._repeats == REPEATS:
            message = f"{call_label(data.name, data.arguments)} is called {REPEATS} times in a row"
            self._add("warning", "repeated-call", message, event)

    def _result(self, call: Call, data: v.ToolResult, event: v.Event) -> None:
        code = data.error.code if data.error else None
        if code in (v.OUTCOME_UNKNOWN.code, v.CANCELLED.code):
            self._add("warning", "outcome-unknown", f"{_label(call)} may have taken effect", event)
        elif code == v.REFUSED.code:
            self._add("note", "refused", f"{_label(call)}: {data.message.text}", event)
        elif data.message.is_error:
            self._add("note", "tool-error", f"{_label(call)}: {data.message.text}", event)
        elif path := written_path(call):
            self._untested[path], self._last_edit = None, event
        elif call.name == "message_subagent":  # The child will report again after this message.
            name = (jsontext.as_object(call.arguments) or {}).get("name")
            for child in [c for c in self._summary.children if c.name == name][-1:]:
                self._undelivered[child.id] = event
        elif started := re.fullmatch(r"started subagent (\S+)", data.message.text[:200]):
            self._undelivered.setdefault(started[1], event)  # the oldest logs have no catalog
        elif call.name in ("bash", "Bash") and self._runs_tests(call):
            self._tested, self._untested = True, {}

    def _runs_tests(self, call: Call) -> bool:
        command = str((jsontext.as_object(call.arguments) or {}).get("command"))[:2000]
        configured = self._test_command is not None and self._test_command in command
        return configured or bool(_TEST_COMMAND.search(command))


def _label(call: Call) -> str:
    return call_label(call.name, call.arguments)


def _saved(asked: v.Event | None, answer: v.ApprovalDecided) -> str:
    """The rules that the answer saved let later calls run with no question in their logs."""
    if answer.for_project and asked and isinstance(asked.data, v.ApprovalAsked):
        return f", saving {', '.join(asked.data.prefixes)}"
    return ""


def _subject(asked: v.Event | None, at: Position) -> str:
    if asked is None or not isinstance(asked.data, v.ApprovalAsked):
        return "an unknown call"
    open_call = at.calls.get(asked.data.call_id or "")
    return _label(open_call.call) if open_call else asked.data.tool_name

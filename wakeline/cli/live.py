"""Shows a session as it runs: the model's words on one stream, everything else on stderr."""

from pathlib import Path
from typing import Literal, TextIO

from wakeline.cli import terminal
from wakeline.cli.views.sessions import how_to_answer, question_lines, what_next
from wakeline.events import vocabulary as v
from wakeline.events.storage import remote_of
from wakeline.projections import jobs
from wakeline.projections.catalog import tree_of
from wakeline.projections.family import NOTICE_KIND
from wakeline.projections.instructions import SOURCE_KIND
from wakeline.projections.runs import is_question_of_a_run
from wakeline.projections.summary import Summary
from wakeline.replay import labels
from wakeline.replay.labels import call_label, count
from wakeline.runtime.policy.gate import GO_ON
from wakeline.runtime.session.log import Watcher


class LiveView(Watcher):
    def __init__(self, words: TextIO) -> None:
        self._words = words
        self._mid_line = False
        self._thinking = False
        self._labels: dict[str | None, str] = {}
        self._last_call: str | None = None

    @property
    def width(self) -> int:
        """The characters that one row may have."""
        return 110

    def on_delta(self, kind: Literal["text", "reasoning"], text: str) -> None:
        if kind == "text":
            terminal.write(self._words, text)
            self._mid_line = not text.endswith("\n")
        elif not self._thinking:
            self.note("thinking…", "dim")
            self._thinking = True

    def for_child(self, name: str, session_id: str) -> "ChildView":
        return ChildView(name, self)

    def on_notice(self, text: str) -> None:
        self.note(text, "yellow")

    def on_event(self, event: v.Event) -> None:
        match event.data:
            case v.AssistantMessage() | v.AssistantAttempt():
                self.end_line()
                self._thinking = False
            case v.ToolCall(call_id=call_id, name=name, effective_arguments=arguments):
                self._labels[call_id] = terminal.one_line(
                    call_label(name, arguments), max(self.width, 110)
                )
                self._last_call = call_id
                self.note(f"▸ {self._labels[call_id]}", "cyan")
            case v.ToolResult() as result if is_question_of_a_run(result.message.tool_call_id):
                pass  # Its text is for a model, and the answer has been shown.
            case v.ToolResult() as result:
                self._result(result)
                self._labels.pop(result.message.tool_call_id, None)
                self._last_call = None
            case v.HookResult() as hook if labels.is_live_hook_news(hook):
                self.note(terminal.one_line(labels.describe(event), 3 * self.width), "yellow")
            case v.ApprovalDecided():
                self.note(f"  {labels.describe(event)}", "dim")
            case v.UserMessage(source=source) as message if source.channel:
                self.note(f"> {terminal.one_line(message.text, self.width)}", "bold")
            case v.WorkerStarted() | v.WorkerEnded():
                self.note(f"  ⚙ {labels.describe(event)}", "cyan")
            case v.NodeStarted() | v.NodeEnded() | v.Steered() | v.NodeAttemptDiscarded():
                self.note(terminal.one_line(labels.describe(event), 2 * self.width), "bold")
            case v.CompactionEnd() | v.Shortened() | v.RequestAdapted() | v.ProviderSilent():
                self.note(labels.describe(event), "yellow")
            case v.SummaryFailed(retry_in_ms=int()):
                self.note(labels.describe(event), "yellow")
            case v.UserMessage(source=source) if source.kind in (NOTICE_KIND, jobs.NOTICE_KIND):
                self.note(f"← {source.summary}", "cyan")
            case v.Retry() as retry:
                attempt = f"retry {retry.retry} of {retry.max_retries}"
                wait = f"{retry.delay_ms / 1000:.1f} s"
                self.note(f"{retry.failure.message} ({attempt} in {wait})", "yellow")
            case v.UserMessage(source=source) if source.kind == SOURCE_KIND:
                for change in source.changes or ():
                    verb = {"set": "loaded", "replace": "reloaded", "remove": "dropped"}
                    text = f"{verb[change.action]} {change.path}"
                    if change.kept_bytes:
                        text += " (cut short: over the 64 KiB limit for instructions)"
                    self.note(text, "dim")

    def _result(self, result: v.ToolResult) -> None:
        message = result.message
        lines = message.text.splitlines() or [""]
        label = self._labels.get(message.tool_call_id, "an earlier call")
        # The worker's own line has already shown how it ended.
        if lines[0].startswith("[worker report]"):
            gist = next((line for line in lines[:9] if line.startswith(("error:", "files ch"))), "")
            if not gist:
                return
        elif message.is_error or len(lines) == 1:
            gist = lines[0].removesuffix(GO_ON)
        elif label.startswith("bash "):
            gist = f"{lines[-1]} ({count(len(lines), 'line')})"
        else:
            gist = count(len(lines), "line")
        if message.tool_call_id != self._last_call:
            gist = f"{label}: {gist}"
        if message.is_error:
            self.note(f"  ✗ {terminal.one_line(gist, 3 * self.width)}", "red")
        else:
            self.note(f"  {terminal.one_line(gist, self.width)}", "dim")

    def note(self, text: str, style: terminal.Style) -> None:
        self.end_line()
        terminal.note(text, style)

    def end_line(self) -> None:
        if self._mid_line:
            terminal.write(self._words, "\n")
            self._mid_line = False


class ChildView(Watcher):
    """Shows a child's calls and endings, one line each.

    Children run at once, so text is left out.
    """

    def __init__(self, name: str, root: LiveView) -> None:
        self._name, self._root, self._note = name, root, root.note

    def for_child(self, name: str, session_id: str) -> "ChildView":
        return self._root.for_child(f"{self._name} > {name}", session_id)

    def on_event(self, event: v.Event) -> None:
        shown = (v.ToolCall, v.TurnEnd, v.Retry, v.ProviderSilent, v.NodeEnded)
        is_hook_news = isinstance(event.data, v.HookResult) and labels.is_hook_news(event.data)
        if isinstance(event.data, shown) or is_hook_news:
            self._note(
                terminal.one_line(f"[{self._name}] {labels.describe(event)}", self._root.width),
                "dim",
            )
        elif labels.is_feed(event):
            self._note(f"[{self._name}] ⚙ {labels.describe(event)}", "dim")

    def on_notice(self, text: str) -> None:
        self._note(f"[{self._name}] {text}", "yellow")


def report(summary: Summary, command: str = "resume") -> None:
    """Print the last lines of a host command: how the session ended, and how to continue it."""
    tree = tree_of(Path(summary.path)) if summary.children else None
    used = [member.usage for member in (tree.summaries() if tree else [summary])]
    tokens = sum(one.input + one.output + one.cache_read + one.cache_write for one in used)
    facts = [summary.status, count(summary.steps, "step"), count(tokens, "token")]
    if summary.tree_cost_usd:
        facts.append(labels.tree_cost(summary))
    if summary.status == "failed":
        # A failed node comes with the output of its command, which needs its lines.
        cause, *output = (
            summary.detail.split("\n") if summary.nodes and summary.detail else [summary.detail]
        )
        terminal.error(cause or "the turn failed")
        for row in output:
            terminal.note(f"  {row}")
    elif summary.detail:
        terminal.note(summary.detail, "yellow")
    for question in summary.questions:
        for row, style in question_lines(question, summary, "yellow"):
            terminal.note(row, style)
    if not summary.path or remote_of(Path(summary.path)):
        return _report_for_fleet(summary, facts)
    if summary.branch:
        terminal.note(f"on the branch {summary.branch}, in {summary.worktree}", "dim")
    terminal.note(" · ".join([*facts, summary.id]), "dim")
    if summary.branch and summary.status == "completed":
        terminal.note(
            f"apply its changes to your checkout with: wakeline merge {summary.id}", "dim"
        )
    if summary.questions:
        terminal.note(how_to_answer(summary.questions[0]))
    elif summary.status in ("failed", "paused") and command == "resume":
        for line in what_next(tree_of(Path(summary.path))):
            terminal.note(line, "dim")
    elif summary.status != "completed" or command != "resume":
        terminal.note(f"continue with: wakeline {command} {summary.id}", "dim")
    return None


def _report_for_fleet(summary: Summary, facts: list[str]) -> None:
    """Its worktree was on a worker, and every command needs the database."""
    from wakeline.cli.databases import root_flag

    terminal.note(" · ".join([*facts, summary.id]), "dim")
    root = root_flag(Path(summary.path)) or " --root URL"
    if summary.questions:
        terminal.note(how_to_answer(summary.questions[0], root))
    elif summary.status == "completed":
        merge = f"wakeline merge {summary.id}{root}"
        terminal.note(f"apply its changes to your checkout with: {merge}", "dim")
    else:
        flags = f" --fleet{root}" if summary.path else " --fleet"
        terminal.note(f"continue with: wakeline resume {summary.id}{flags}", "dim")

"""Converts the rows of a rollout.

The conversation is in the `response_item` rows. The `event_msg` rows repeat most of it. In the
layout of 2025, the items stand bare, and there are no other rows.
"""

from dataclasses import dataclass, field

from msgspec.structs import replace

from wakeline.events import vocabulary as v
from wakeline.events.formats import converter, counts
from wakeline.events.formats.codex import files, items, patches
from wakeline.events.formats.codex.copies import Placed, Prefix
from wakeline.events.formats.codex.totals import Totals
from wakeline.events.formats.converter import Row, TranscriptConverter, content_of, string, text_of
from wakeline.events.messages import Block, Call, Reasoning, Source, Text, Usage, service_tier

_ITEMS = {"message", "reasoning", *items.CALLS, *items.OUTPUTS}
# These events repeat what the items say.
_REPEATS = {
    *("user_message", "agent_message", "agent_reasoning", "agent_reasoning_raw_content"),
    *("item_started", "context_compacted", "plan_update", "turn_diff", "view_image_tool_call"),
    *("exec_command_begin", "exec_command_end", "patch_apply_begin", "mcp_tool_call_begin"),
    *("web_search_begin", "web_search_end", "image_generation_begin", "image_generation_end"),
    *("dynamic_tool_call_request", "dynamic_tool_call_response", "sub_agent_activity"),
    *("collab_agent_spawn_end", "collab_agent_interaction_end", "collab_waiting_end"),
    *("collab_close_end", "collab_resume_end", "injected_message"),
}
# These rows, items and events say nothing of the conversation or its cost, and are kept as context.
_CONTEXT = {
    *("world_state", "additional_context_state", "tool_manifest", "sampling_boundary"),
    *("inter_agent_communication_metadata", "security_risk_score", "ghost_snapshot"),
    *("additional_tools", "configuration_update", "warning", "stream_error", "model_reroute"),
    *("model_verification", "hook_started", "hook_completed", "thread_goal_updated"),
    *("entered_review_mode", "exited_review_mode", "undo_completed", "guardian_assessment"),
}
_ENCRYPTED = ("compaction", "compaction_summary", "context_compaction", "compaction_trigger")
_NO_SUMMARY = "[Codex compacted the conversation here. Its summary cannot be read.]"
_NO_TURNS = "[The conversation was rolled back to its start.]"
_NO_OUTPUT = "[The provider ran this call. Codex does not record its output.]"


@dataclass
class _Stretch:
    """A turn or a compaction that is still part of the conversation."""

    mark: int
    ordinal: int
    summary: str = ""
    prompts: list[str] = field(default_factory=list)
    last_words: str = ""


class Codex(TranscriptConverter):
    FORMAT = "codex"

    def __init__(self, header: v.Header, prefix: Prefix | None = None) -> None:
        super().__init__(header)
        self._prefix = prefix
        self._provider, self._model, self._cwd = "openai", "unknown", header.cwd or ""
        self._tier: str | None = None
        self._marks_turns = False  # Older versions of Codex do not.
        self._has_replied = False
        self._error: object = None
        self._totals = Totals(self.bad_counts, prefix.total_at_fork if prefix else None)
        self._counts = 0  # Each count of tokens divides one reply from the next.
        self._awaits_count = self._was_counted_first = False
        # Some versions count a request before they write its reply. This has such a count's time.
        self._early: tuple[int, v.Route, Usage] | None = None
        self._calls: dict[str, Call] = {}  # that have no output yet
        self._hosted = 0
        # Events tell these of a call before its output does. Calls made from code have no id.
        self._diffs: dict[str | None, patches.Diffs] = {}
        self._failed: set[str] = set()
        self._stretches: list[_Stretch] = []
        self._summary_mark = self._ordinal = -1

    def feed(self, row: Row, offset: int) -> list[v.Event]:
        if self._prefix is None:
            return super().feed(row, offset)
        inherited, own = self._prefix.sort(row, offset)
        events = self._feed_all(inherited)
        return events + self._end_prefix(own) if own else events

    def finish(self, may_grow: bool) -> list[v.Event]:
        events = self._end_prefix(self._prefix.release()) if self._prefix and not may_grow else []
        if not may_grow:
            self._settle_early_count()
        return events + super().finish(may_grow)

    def name(self, title: str) -> list[v.Event]:
        self.add(v.Title(title, (), v.Cause("user")))
        return self._take_events()

    def convert(self, row: Row) -> None:
        self.time = converter.milliseconds(row.get("timestamp")) or self.time
        if type(ordinal := row.get("ordinal")) is int:
            self._ordinal = ordinal
        if "type" not in row and (row.get("record_type") == "state" or "id" in row):
            return
        match kind := row["type"]:
            case "response_item":
                self._item(row, row["payload"])
            case "event_msg":
                self._event_msg(row, row["payload"])
            case "token_usage_record":
                self._model = string(row["payload"].get("model") or self._model)
                self._add_request(self._totals.of_record(row["payload"]["usage"]))
            case "session_meta":
                self._session_meta(row["payload"])
            case "turn_context":
                self._settings(row["payload"])
            case "compacted":
                self._compact(row["payload"])
            case "inter_agent_communication":
                self.add_message(None, items.content(row["payload"]), Source("context"))
            case _ if kind in _ITEMS and "payload" not in row:
                self._item(row, row)
            case _:
                self.keep(row, v.CONTEXT if kind in _CONTEXT else None)

    def flush_reply(self) -> None:
        reply = self.reply
        super().flush_reply()
        # The provider's own calls do not keep a reply from being the answer.
        if reply and reply.calls and not self.open_calls and reply.ends_turn is None:
            self._has_answered = type(reply.blocks[-1]) is Text

    # What a child inherited

    def _feed_all(self, rows: list[Placed]) -> list[v.Event]:
        feed = super().feed
        return [event for row, offset in rows for event in feed(row, offset)]

    def _end_prefix(self, own: list[Placed]) -> list[v.Event]:
        self._prefix = None
        self._settle_early_count()
        self.flush_reply()
        self.end_turn(converter.COMPLETED if self._has_answered else v.EndReason("forked"))
        self._totals.note_gap()
        self._calls, self._diffs, self._awaits_count = {}, {}, False
        self.time = max(self.time, self.header.created_at)
        self.add(v.EndSeed(inherited=True))
        return self._take_events() + self._feed_all(own)

    # Settings and events

    def _session_meta(self, payload: Row) -> None:
        meta = files.meta_of(payload)
        self._provider = string(payload.get("model_provider") or self._provider)
        if meta.id == self.header.id and meta.base_end is not None:  # A revert starts this rollout.
            self._keep_stretches(sum(part.ordinal < meta.base_end for part in self._stretches))

    def _settings(self, given: Row) -> None:
        self._model = string(given.get("model") or self._model)
        self._provider = string(given.get("model_provider_id") or self._provider)
        self._cwd = string(given.get("cwd") or self._cwd)
        if "service_tier" in given:
            self._tier = service_tier(given["service_tier"])

    def _event_msg(self, row: Row, event: Row) -> None:
        match kind := event["type"]:
            case "task_started" | "turn_started":
                self._marks_turns = True
                self._start_turn()
            case "task_complete" | "turn_complete" | "turn_aborted":
                self._end_turn(event)
            case "token_count" if counts.section(event.get("info"), self.bad_counts):
                is_child = self.header.is_seeded and not self._has_replied
                self._add_request(self._totals.of_count(event["info"], may_be_inherited=is_child))
            case "token_count":
                if event.get("info") not in (None, {}) and self._awaits_count:
                    self._add_request(Usage(0, 0, unknown=counts.ALL))
            case "thread_rolled_back":
                self._roll_back(event["num_turns"])
            case "thread_settings_applied":
                self._settings({"service_tier": None} | event["thread_settings"])
            case "thread_name_updated":
                if self._prefix is None and event.get("thread_name"):
                    self.add(v.Title(string(event["thread_name"]), (), v.Cause("user")))
            case "item_completed":
                self._outcome(event["item"]["type"], event["item"].get("id"), event["item"])
            case "patch_apply_end" | "mcp_tool_call_end":
                self._outcome(kind, event.get("call_id"), event)
            case "error":
                self._error = event["message"]
                self.keep(row, v.CONTEXT)
            case _ if kind not in _REPEATS:
                self._keep_part(row, kind)

    def _keep_part(self, row: Row, kind: str) -> None:
        """Keep an item or an event, under a type that names its kind if that is unknown."""
        unknown = f"plugin:{self.FORMAT}/{row['type']}/{string(kind)[:60]}"
        self.keep(row, v.CONTEXT if kind in _CONTEXT else unknown)

    # Turns

    def _start_turn(self) -> None:
        self._settle_early_count()
        self.start_turn()
        self._stretches.append(_Stretch(self.mark(), self._ordinal))
        self._error, self._awaits_count = None, False

    def _end_turn(self, event: Row) -> None:
        self._settle_early_count()
        error = event.get("error")
        if event["type"] == "turn_aborted":
            self.end_turn(converter.ABORTED)
        elif error or (self._error and not event.get("last_agent_message")):
            self.fail(error.get("message") if isinstance(error, dict) else error or self._error)
        else:
            self.end_turn(converter.COMPLETED)
        self._error, self._awaits_count = None, False

    def _compact(self, payload: Row) -> None:
        """Codex keeps some messages beside its summary, which need not repeat them."""
        summary, history = string(payload.get("message") or ""), payload.get("replacement_history")
        kept = (i for i in history or () if items.is_typed(i) or i.get("role") == "assistant")
        texts = [text for text in map(items.text, kept) if text != summary]
        if history is None and not summary:
            texts = [prompt for part in self._stretches for prompt in part.prompts]
        text = "\n\n".join([*texts, summary or _NO_SUMMARY])
        self._summary_mark = self.mark()
        self._stretches.append(_Stretch(self._summary_mark, self._ordinal, text))
        self.summarize(None, text)

    def _roll_back(self, given: object) -> None:
        """Drop the last turns that a person started, with all that followed them."""
        faults: list[str] = []
        if (turns := counts.count(given, faults)) == 0 and faults:
            raise ValueError(faults[0])
        starts = [place for place, part in enumerate(self._stretches) if part.prompts]
        if turns and starts:
            self._keep_stretches(starts[-min(turns, len(starts))])

    def _keep_stretches(self, number: int) -> None:
        if number == len(self._stretches):
            return
        mark = self._stretches[number].mark
        del self._stretches[number:]
        self._settle_early_count()
        self._totals.note_gap()
        self.rewind(mark)
        if mark <= self._summary_mark:
            # The summary tells of dropped turns, and the messages that it replaced cannot come
            # back. So the remaining turns are told again, by their prompts and answers.
            texts: list[str] = []
            for part in self._stretches:
                texts = [
                    *([part.summary] if part.summary else texts),
                    *part.prompts,
                    part.last_words,
                ]
            self._summary_mark = self.mark()
            self.summarize(None, "\n\n".join(filter(None, texts)) or _NO_TURNS)

    # Items

    def _item(self, row: Row, item: Row) -> None:
        kind = item["type"]
        match kind, item.get("role"):
            case "message", "assistant":
                self._add_blocks(*items.content(item))
                if self._stretches:
                    self._stretches[-1].last_words = items.text(item)
            case "message", "user":
                self._user(item)
            case "agent_message", _:
                self.add_message(item.get("id"), items.content(item), Source("context"))
            case "reasoning", _:
                parts = [*(item.get("summary") or ()), *(item.get("content") or ())]
                self._add_blocks(Reasoning(text_of(content_of(parts))))
            case _ if kind in items.CALLS:
                self._call(item)
            case _ if kind in items.OUTPUTS:
                self._output(item)
            case _, "developer" | "system":
                self.keep(row, v.CONTEXT)
            case _ if kind not in _ENCRYPTED:
                self._keep_part(row, kind)

    def _user(self, item: Row) -> None:
        content, typed = items.content(item), items.is_typed(item)
        if typed and not (self._marks_turns and self.in_turn):
            self._start_turn()
        if typed and self._stretches:
            if self._stretches[-1].summary and not self.open_calls:
                # Codex may compact before it takes a turn's prompt.
                self._stretches.append(_Stretch(self.mark(), self._ordinal))
            self._stretches[-1].prompts.append(text_of(content))
        self.add_message(item.get("id"), content, Source("user" if typed else "context"))

    def _call(self, item: Row) -> None:
        call = items.call_of(item, f"{self.header.id}-call-{self._hosted}")
        self._add_blocks(call)
        if items.is_hosted(item):
            self._hosted += 1
            has_failed = item.get("status") == "failed"
            self.result(call.id, (Text(_NO_OUTPUT),), has_failed, {"hosted": True}, is_last=False)
        else:
            self._calls[call.id] = call

    def _outcome(self, kind: str, id_: object, facts: Row) -> None:
        """Note what an event says of a call's end. A command's exit code is no failure."""
        if kind not in ("FileChange", "patch_apply_end", "McpToolCall", "mcp_tool_call_end"):
            return
        call_id = id_ if isinstance(id_, str) and id_ in self._calls else None
        result = facts.get("result") or {}
        result = result.get("Ok") or result
        if (
            facts.get("success") is False
            or facts.get("status") in ("failed", "declined")
            or any(result.get(key) for key in ("Err", "isError", "is_error"))
        ):
            self._failed.update(filter(None, [call_id]))
        elif facts.get("changes") and self._calls:
            diffs = self._diffs.setdefault(call_id, {})
            for name, diff in patches.of_event(facts["changes"]).items():
                diffs[name] = diffs.get(name, "") + diff

    def _output(self, item: Row) -> None:
        if item["type"] == "tool_search_output" and not item.get("call_id"):
            return  # The provider ran the call, which has its result already.
        content, has_failed = items.output_of(item)
        call = self._calls.pop(item["call_id"], None)
        if call is None:  # A script may report again after its call has had its result.
            self.add_message(item.get("id"), content, Source("context"))
            return
        has_failed |= call.id in self._failed
        self._failed.discard(call.id)
        diffs = self._diffs.pop(None, {}) | self._diffs.pop(call.id, {})
        if not (diffs or has_failed):
            found = patches.of_call(call, text_of(content), self._cwd)
            diffs, has_failed = found or {}, found == {}
        meta = {"changes": diffs} if diffs else None
        # The versions that count first also put each output straight after its call.
        self.result(call.id, content, has_failed, meta, is_last=not self._was_counted_first)

    # Replies and their counts

    def _add_blocks(self, *blocks: Block) -> None:
        earlier = self.reply
        reply = self.reply_for(self._counts, None, v.Route(self._provider, self._model))
        if reply is not earlier:
            self._was_counted_first = self._early is not None
            self._awaits_count = self._early is None
            reply.usage, self._early = self._early[2] if self._early else None, None
        reply.blocks += blocks
        reply.ends_turn = False if self._marks_turns else None
        self._has_replied, self._error = True, None
        self._totals.note_reply()

    def _add_request(self, usage: Usage | None) -> None:
        if usage is None:
            return
        usage, route = replace(usage, service_tier=self._tier), v.Route(self._provider, self._model)
        self._counts += 1
        if self._awaits_count:
            self._awaits_count = False
            if self.reply:
                self.reply.route = route
            self.add_usage(usage)
        else:
            self._settle_early_count()
            self._early = (self.time, route, usage)

    def _settle_early_count(self) -> None:
        """Log a count that no reply has followed."""
        if self._early:
            now, (self.time, route, usage), self._early = self.time, self._early, None
            self.count_request(None, route, usage)
            self.time = now

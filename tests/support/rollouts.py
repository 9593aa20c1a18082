"""Builds Codex rollouts a turn at a time."""

import json
from datetime import UTC, datetime, timedelta
from itertools import count
from uuid import uuid4

import zstandard

import wakeline
from support.transcripts import lines

_seconds = count()


def now():
    """Each call gives a later second."""
    return (datetime(2026, 3, 9, tzinfo=UTC) + timedelta(seconds=next(_seconds))).isoformat()


def used(output):
    return {"input_tokens": 10 * output, "cached_input_tokens": output, "output_tokens": output}


class Thread:
    """A request is known by its number of output tokens."""

    def __init__(self, *, turn_ids=True, **meta):
        self.id, self.rows, self.total, self._turn_ids = str(uuid4()), [], 0, turn_ids
        self.add("session_meta", id=self.id, timestamp=now(), cwd="/app", **meta)

    def add(self, type, /, **payload):
        self.rows.append({"timestamp": now(), "type": type, "payload": payload})
        return self

    def event(self, type, /, **facts):
        return self.add("event_msg", type=type, **facts)

    def item(self, type, /, **facts):
        return self.add("response_item", type=type, **facts)

    def say(self, role, text):
        return self.item("message", role=role, content=[{"text": text}])

    def ask(self, text):
        turn = {"turn_id": str(uuid4())} if self._turn_ids else {}
        if turn:
            self.event("task_started", **turn)
        return self.say("user", text).add("turn_context", model="gpt-5-codex", **turn)

    def count(self, output):
        self.total += output
        info = {"total_token_usage": used(self.total), "last_token_usage": used(output)}
        return self.event("token_count", info=info)

    def answer(self, text, output=1):
        self.say("assistant", text).count(output)
        return self.event("task_complete") if self._turn_ids else self

    def turn(self, name, output=1):
        return self.ask(f"Ask {name}.").answer(f"Answer {name}.", output)

    def call(self, name, id="c", **arguments):
        return self.item("function_call", name=name, call_id=id, arguments=json.dumps(arguments))

    def output(self, text, id="c"):
        return self.item("function_call_output", call_id=id, output=text)

    def fork(self, *, new_times=True, with_meta=True):
        child = Thread(turn_ids=self._turn_ids, forked_from_id=self.id)
        time = {"timestamp": child.rows[0]["timestamp"]} if new_times else {}
        child.rows += [
            row | time for row in self.rows if with_meta or row["type"] != "session_meta"
        ]
        child.total = self.total
        return child

    def save(self, harness, folder="sessions/2026/03/09", *, compressed=False):
        path = harness.home.parent / f".codex/{folder}/rollout-2026-03-09T00-00-00-{self.id}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        path = path.with_suffix(".jsonl.zst") if compressed else path
        path.write_bytes(zstandard.compress(lines(self.rows)) if compressed else lines(self.rows))
        return path


def listed(harness):
    return {one["id"]: one for one in harness.cli("ls", "--all", "--json").json}


def paid(harness):
    """Return the number of requests and their output tokens."""
    total = harness.cli("usage", "--all", "--json").json["total"]
    return total["requests"], total["usage"]["output"]


def context(path):
    return "\n".join(message.text for message in wakeline.open_log(path).surface())

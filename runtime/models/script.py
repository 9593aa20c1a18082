"""A scripted model: no key, no network, and replies chosen by what the request holds.

A script is a list of rules. A rule takes effect at the last message that contains its `when`
text, and its replies answer the requests that follow, one each. The place in that list is
counted from the history, not remembered, so a script works the same across a resume and for
sessions that ask at the same time.
"""

import asyncio
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from msgspec import Meta

from wakeline.events import jsontext
from wakeline.events.errors import UsageError
from wakeline.events.messages import Block, Call, Reasoning, Text, Usage
from wakeline.runtime.config import yamlfile
from wakeline.runtime.config.yamlfile import Section
from wakeline.runtime.models import errors
from wakeline.runtime.models.base import Model, OnDelta, Reply, Request
from wakeline.runtime.models.errors import ModelError

Count = Annotated[int, Meta(ge=0)]
Seconds = Annotated[float, Meta(ge=0)]


class ScriptedCall(Section, frozen=True, kw_only=True):
    name: str
    arguments: dict[str, Any] | str = "{}"  # text is sent as it stands, valid JSON or not


class ScriptedUsage(Section, frozen=True, kw_only=True):
    input: Count = 0
    output: Count = 0
    cache_read: Count = 0
    cache_write: Count = 0


class ScriptedError(Section, frozen=True, kw_only=True):
    status: Annotated[int, Meta(ge=400, le=599)] = 500
    message: str = "scripted error"
    retry_after: Seconds | None = None
    times: Count | None = None  # attempts that fail before the reply is given; else all do


class ScriptedReply(Section, frozen=True, kw_only=True):
    text: str = ""
    reasoning: str = ""
    calls: tuple[ScriptedCall, ...] = ()
    usage: ScriptedUsage = ScriptedUsage()
    cut_off: bool = False  # as if by the token limit
    delay: Seconds = 0
    pace: Seconds = 0  # between the pieces of its stream, from the mock server
    hang: bool = False
    error: ScriptedError | None = None


class Rule(Section, frozen=True, kw_only=True):
    replies: tuple[ScriptedReply | str, ...]
    when: str | None = None  # without it, the rule takes effect at the start
    session: str | None = None  # text in what the session was told before its first reply
    optional: bool = False  # its replies need not be used


class Said(NamedTuple):
    """A message, as much of it as a script looks at."""

    role: str
    text: str


class Choice(NamedTuple):
    reply: ScriptedReply
    error: ScriptedError | None  # if this attempt is to fail
    content: tuple[Block, ...]


class NoReply(Exception):
    pass


class Script:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self.rules = rules
        self._attempts: Counter[tuple[int, int]] = Counter()
        self._given: set[tuple[int, int]] = set()
        self._warnings: list[str] = []  # A pasted value may be why no rule fits.

    @classmethod
    def load(cls, path: Path) -> Self:
        warnings: list[str] = []
        script = cls.of(yamlfile.document(yamlfile.read(path), str(path), warnings), str(path))
        script._warnings = warnings
        return script

    @classmethod
    def of(cls, document: Any, name: str = "the script") -> Self:
        """From rules, or from the replies of one rule."""
        entries = [document] if isinstance(document, dict | str) else document
        if not isinstance(entries, list | tuple):
            raise UsageError(f"{name}: a script is a list of rules, or of replies")
        if not any(isinstance(e, dict) and e.keys() & {"replies", "when"} for e in entries):
            entries = [{"replies": entries}]
        rules = yamlfile.convert(list(map(_spelt_out, entries)), list[Rule], name)
        try:
            jsontext.encode(rules)
        except TypeError as error:
            raise UsageError(f"{name}: the arguments of a call must be JSON: {error}") from None
        return cls(rules)

    def unused(self) -> list[str]:
        """The replies that were never given, in words."""
        return [
            f"reply {index + 1} of rule {number + 1}"
            + (f" (when {rule.when!r})" if rule.when else "")
            for number, rule in enumerate(self.rules)
            for index in range(len(rule.replies))
            if not rule.optional and (number, index) not in self._given
        ]

    def choose(self, history: Sequence[Said]) -> Choice:
        """The rule that took effect last and has a reply left wins; on a tie, the first."""
        answered = 0
        opening = "\n".join(s.text for s in takewhile(lambda s: s.role != "assistant", history))
        for said in [*reversed(history), None]:
            if said and said.role == "assistant":
                answered += 1
                continue
            for number, rule in enumerate(self.rules):
                fits = rule.when in said.text if said and rule.when else not (said or rule.when)
                if fits and answered < len(rule.replies) and (rule.session or "") in opening:
                    return self._take(number, answered, history)
        last = history[-1].text[:200] if history else ""
        problem = f"the script has no reply for a request that ends with {last!r}"
        raise NoReply("; ".join([problem, *self._warnings]))

    def _take(self, number: int, index: int, history: Sequence[Said]) -> Choice:
        entry = self.rules[number].replies[index]
        reply = ScriptedReply(text=entry) if isinstance(entry, str) else entry
        self._attempts[number, index] += 1
        error = reply.error
        if error and error.times is not None and self._attempts[number, index] > error.times:
            error = None
        if error is None or error.times is None:
            self._given.add((number, index))
        content: list[Block] = [Reasoning(reply.reasoning)] if reply.reasoning else []
        content += [Text(reply.text)] if reply.text else []
        step = sum(said.role == "assistant" for said in history) + 1
        for place, call in enumerate(reply.calls, 1):
            raw = call.arguments
            text = raw if isinstance(raw, str) else jsontext.encode(raw).decode()
            content.append(Call(f"call_{step}_{place}", call.name, text))
        return Choice(reply, error, tuple(content))


def _spelt_out(rule: Any) -> Any:
    """In the place of a reply may stand one call, or a list of calls."""
    if not isinstance(rule, dict) or not isinstance(rule.get("replies"), list | tuple):
        return rule
    calls = ([e] if isinstance(e, dict) and "name" in e else e for e in rule["replies"])
    return rule | {"replies": [{"calls": e} if isinstance(e, list) else e for e in calls]}


class ScriptedModel(Model):
    def __init__(self, script: Script) -> None:
        self._script = script

    async def stream(self, request: Request, on_delta: OnDelta) -> Reply:
        history = [
            Said("system", request.system),
            *(Said(m.role, m.text) for m in request.messages),
        ]
        try:
            reply, error, content = self._script.choose(history)
        except NoReply as missing:
            raise ModelError("INVALID_REQUEST", str(missing)) from None
        await (asyncio.Event().wait() if reply.hang else asyncio.sleep(reply.delay))
        if error:
            raise errors.from_status(error.status, error.message, error.retry_after)
        if reply.reasoning:
            on_delta("reasoning", reply.reasoning)
        if reply.text:
            on_delta("text", reply.text)
        used = reply.usage
        usage = Usage(used.input, used.output, used.cache_read, used.cache_write)
        return Reply(content, usage, reply.cut_off)

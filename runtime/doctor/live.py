"""Tries a real model: a short session in a scratch folder, through the same code as any other."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator, Callable
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from wakeline.events import vocabulary as v
from wakeline.events.errors import WakelineError
from wakeline.projections.summary import Summary
from wakeline.runtime.agent.compaction.window import ANY_SERVER
from wakeline.runtime.api import New, Resume, open_session
from wakeline.runtime.config import loader, providers
from wakeline.runtime.config.roles import Role
from wakeline.runtime.doctor.check import Check
from wakeline.runtime.session.log import Watcher
from wakeline.runtime.setup.options import Options
from wakeline.tools import registry

_ROLE = Role(
    role="doctor",
    system_prompt="You are checking a connection. Use the tools, and answer in one short line.",
    tools=("read",),
    max_steps=4,
)
_FILE = "README.md"
_LEAST_USEFUL_WINDOW = 16_000
# The name of each check, its prompt, and the tools that the model is offered.
_TURNS = (
    ("tool call", f"Read the file {_FILE}", ("read",)),
    ("second turn", "What did the file say?", ("read",)),
    ("new tools", "Say it once more.", ("read", "glob")),
)


async def try_model(
    home: Path, project: Path, trusted: bool, model: str | None, report: Callable[[Check], None]
) -> None:
    """Nothing of the user's project is sent, and nothing stays in their store."""
    loaded = loader.load(home, project, trusted=trusted)
    if model is None and loaded.config.model is None:
        return report(Check("live", "error", "there is no model to try; pass -m PROVIDER/MODEL"))
    route = providers.parse_route(
        model or loaded.config.model or "", loaded.config.providers, None if model else project
    )
    async for check in _checks(loaded, str(route)):
        report(check)
    return None


async def _checks(loaded: loader.Loaded, model: str) -> AsyncIterator[Check]:
    config = structs.replace(loaded.config, budget_usd=None, setup_command=None, tiers={})
    loaded = structs.replace(loaded, config=config, roles={_ROLE.role: _ROLE})
    observer, known, summary = _Observer(), registry.available(), None
    with tempfile.TemporaryDirectory(prefix="wakeline-doctor-") as scratch:
        workspace, word = Path(scratch, "work").resolve(), os.urandom(2).hex()
        (workspace / ".git").mkdir(parents=True)  # so that no repository around it is the workspace
        (workspace / _FILE).write_text(f"The code is {word}.\n")
        options = Options(model, v.Flags(_ROLE.role, "deny"), home=Path(scratch), config=loaded)
        for name, prompt, tools in _TURNS:
            chosen = replace(options, tools={name: known[name] for name in tools})
            target = Resume(Path(summary.path), prompt) if summary else New(workspace, prompt)
            try:
                summary = await (await open_session(target, chosen, [observer])).wait()
            except WakelineError as error:
                yield Check(name, "error", str(error))
                return
            for warning in observer.take_warnings():
                yield Check("request", "warning", warning)
            if summary.status != "completed":
                yield Check(name, "error", observer.failure or summary.detail or summary.status)
                break
            yield _judge_call(summary, word) if name == "tool call" else _judge_turn(name, tools)
    assert summary is not None
    yield observer.window()
    yield _cost(summary)


def _judge_call(summary: Summary, word: str) -> Check:
    if not summary.tool_calls:
        remedy = "choose a model that can, or set `native_tools: false` for its provider"
        return Check("tool call", "error", f"the model answered, but called no tool; {remedy}")
    if word not in str(summary.answer):
        message = "the model called a tool and got its result, but its answer did not use it"
        return Check("tool call", "warning", message)
    return Check("tool call", "ok", "the model called a tool, and answered from its result")


def _judge_turn(name: str, tools: tuple[str, ...]) -> Check:
    return Check(name, "ok", f"the history was accepted, with the tools {', '.join(tools)}")


def _cost(summary: Summary) -> Check:
    used = summary.usage
    prompt = used.input + used.cache_read + used.cache_write
    tokens = f"{prompt:,} tokens in ({used.cache_read:,} from the cache), {used.output:,} out"
    if summary.cost_usd is None:
        return Check("cost", "warning", f"unknown, for {tokens}; set `prices`")
    return Check("cost", "ok", f"${summary.cost_usd:.4f}, for {tokens}")


class _Observer(Watcher):
    """Collects what the session learns about the model, and gives up after one failed retry."""

    def __init__(self) -> None:
        self.failure: str | None = None
        self._warnings: list[str] = []
        self._known_window: int | None = None
        self._assumed_window: int | None = None

    def on_event(self, event: v.Event) -> None:
        match event.data:
            case v.Terms(context_window=tokens):
                self._assumed_window = tokens
            case v.RequestContext(context_window=tokens):
                self._known_window = tokens
            case v.RequestAdapted(reason=reason):
                self._warnings.append(f"it had to be changed, after: {reason}")
            case v.Retry(retry=number, delay_ms=delay, failure=failure):
                if (number > 1 or delay > 10_000) and (turn := asyncio.current_task()):
                    self.failure = failure.message
                    turn.cancel()

    def on_notice(self, text: str) -> None:
        self._warnings.append(text)

    def take_warnings(self) -> list[str]:
        taken, self._warnings = self._warnings, []
        return taken

    def window(self) -> Check:
        tokens = self._known_window
        if tokens is None:
            assumed = f"{self._assumed_window:,} tokens are assumed"
            return Check("window", "warning", f"unknown, so {assumed}; set `context_window`")
        if tokens < _LEAST_USEFUL_WINDOW:
            message = f"{tokens:,} tokens, which is little for coding; {ANY_SERVER}"
            return Check("window", "warning", message)
        return Check("window", "ok", f"{tokens:,} tokens")

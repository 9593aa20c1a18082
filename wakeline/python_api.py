"""Runs sessions from Python. They are gated, sandboxed and logged just as from the CLI."""

import asyncio
import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack

import msgspec

from wakeline.events import store
from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError
from wakeline.projections.summary import Summary
from wakeline.runtime.api import New, Resume, open_session
from wakeline.runtime.calls.values import AfterTool
from wakeline.runtime.session import lookup
from wakeline.runtime.session.log import Watcher
from wakeline.runtime.setup.options import Options
from wakeline.tools import registry
from wakeline.tools.custom import tools_of


class Choices(TypedDict, total=False):
    model: str
    tools: Sequence[Callable[..., Any]]
    after_tool: AfterTool
    on_event: Callable[[v.Event], object]
    role: str
    gate: v.GateMode
    allow: Sequence[str]
    sandbox: v.SandboxMode
    budget_usd: float
    max_steps: int
    plan: bool
    trust: bool
    wait_for_approval: bool
    no_wait: bool


async def run(
    prompt: str,
    *,
    cwd: str | os.PathLike[str] = ".",
    worktree: bool = False,
    **choices: Unpack[Choices],
) -> Summary:
    """Start a session, and return when it has ended, paused or parked. See `Summary.status`.

    Raises `WakelineError` if it cannot start. Cancelling the task closes the turn first.
    """
    if not prompt.strip():
        raise UsageError("the prompt is empty")
    if not os.path.isdir(cwd):
        raise UsageError(f"{cwd} is not a folder")
    return await _drive(New(Path(cwd).resolve(), prompt), choices, worktree)


async def resume(
    session: str | os.PathLike[str],
    prompt: str | None = None,
    *,
    cwd: str | os.PathLike[str] | None = None,
    **choices: Unpack[Choices],
) -> Summary:
    """Continue with a session. Tools and hooks are not in its log, so give them again.

    With `cwd`, the session works in that folder from now on.
    """
    folder = None if cwd is None else Path(cwd).resolve()
    return await _drive(Resume(lookup.find(store.Store(), session), prompt, folder), choices, False)


def options_from(choices: Choices, worktree: bool = False) -> Options:
    if unknown := choices.keys() - Choices.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")
    given = {
        "role": choices.get("role"),
        "gateMode": choices.get("gate"),
        "allow": choices.get("allow", ()),
        "sandbox": choices.get("sandbox"),
        "budgetUsd": choices.get("budget_usd"),
        "maxSteps": choices.get("max_steps"),
    }
    try:
        flags = msgspec.convert(given, v.Flags)
    except msgspec.ValidationError as error:
        raise UsageError(f"bad choice: {error}") from None
    tools = registry.available()
    taken = registry.ORIGINAL | (tools.keys() - registry.built_in_names(tools))
    return Options(
        choices.get("model"),
        flags,
        trust=choices.get("trust", False),
        worktree=worktree,
        plan=choices.get("plan", False),
        wait_for_approval=choices.get("wait_for_approval", False),
        no_wait=choices.get("no_wait", False),
        tools=tools | tools_of(choices.get("tools", ()), taken),
        after_tool=choices.get("after_tool"),
    )


class _Relay(Watcher):
    def __init__(self, on_event: Callable[[v.Event], object]) -> None:
        self._on_event = on_event

    def on_event(self, event: v.Event) -> None:
        self._on_event(event)

    def for_child(self, name: str, session_id: str) -> "_Relay":
        return _Relay(lambda _: None)

    def on_notice(self, text: str) -> None:
        logging.getLogger("wakeline").warning(text)


async def _drive(target: New | Resume, choices: Choices, worktree: bool) -> Summary:
    """A handle turns a cancellation into a status, but a caller's time-out needs it raised."""
    options = options_from(choices, worktree)
    task = asyncio.current_task()
    assert task is not None
    before = task.cancelling()
    relay = _Relay(choices.get("on_event", lambda _: None))
    summary = await (await open_session(target, options, [relay])).wait()
    if task.cancelling() > before:
        raise asyncio.CancelledError
    return summary

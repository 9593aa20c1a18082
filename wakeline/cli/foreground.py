"""Runs a session in the foreground of a command: signals, the live view and the exit code."""

import asyncio
import select
import shlex
import signal
import sys
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from msgspec import structs

from wakeline.cli import questions, terminal
from wakeline.cli.live import LiveView, report
from wakeline.events import jsontext
from wakeline.events.errors import UsageError
from wakeline.events.reader import Reader
from wakeline.events.vocabulary import Flags, GateMode, SandboxMode
from wakeline.projections import catalog
from wakeline.projections.state import Overview
from wakeline.projections.summary import Summary
from wakeline.runtime.api import New, Resume, open_session
from wakeline.runtime.config import prefixes, providers
from wakeline.runtime.session.log import Watcher
from wakeline.runtime.setup.options import Options
from wakeline.runtime.setup.resolve import NoModel
from wakeline.tools.system.signals import stop_signals

T = TypeVar("T")

_EXIT_CODES = {"completed": 0, "queued": 0, "waiting": 3, "paused": 4, "cancelled": 130}


def options(
    model: str | None,
    role: str | None,
    gate: GateMode | None,
    allow: list[str] | None,
    sandbox: SandboxMode | None,
    budget: float | None,
    max_steps: int | None,
    **switches: Any,
) -> Options:
    """Check the flags that commands share. `switches` are further fields of `Options`."""
    _check_amount("--budget", budget)
    allowed = tuple(name for given in allow or () for name in prefixes.split_list(given))
    return Options(model, Flags(role, gate, allowed, sandbox, budget, max_steps), **switches)


def with_role_budget(options: Options, usd: float | None) -> Options:
    _check_amount("--role-budget", usd)
    return replace(options, flags=structs.replace(options.flags, role_budget_usd=usd))


def _check_amount(flag: str, usd: float | None) -> None:
    if usd is not None and not 0 <= usd <= 1e9:  # NaN would be no limit at all
        raise UsageError(f"{flag} takes an amount in USD, such as 2.50, not {usd}")


def read_schema(path: Path) -> Any:
    from wakeline.runtime.config import jsonfile, yamlfile

    try:
        schema = jsonfile.document(yamlfile.read(path))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not JSON: {error}") from None
    return [] if schema is None else schema  # a null must be refused, not taken for no schema


def host(target: New | Resume, options: Options, as_json: bool, events: bool = False) -> int:
    """Run a session to its end, report on it, and return the exit code."""
    if not events:
        return conclude(watch(target, options, as_json), as_json)
    from wakeline.cli.event_printer import EventPrinter

    with EventPrinter() as printer:
        report(summary := watch(target, options, True, printer))
        printer.finish(summary, as_json)
    return _EXIT_CODES.get(summary.status, 1)


def watch(target: New | Resume, options: Options, as_json: bool, *others: Watcher) -> Summary:
    view = LiveView(sys.stderr if as_json else sys.stdout)
    asker = questions.ask if terminal.can_ask() else None

    async def drive() -> Summary:
        return await (await open_session(target, options, [view, *others], asker)).wait()

    try:
        summary = interruptibly(drive())
    except NoModel as error:
        raise UsageError(f"{error}; {_command_to_copy()}") from None
    if isinstance(target, Resume) and summary.tree_cost_usd is None:  # dsh logs no costs
        from wakeline.replay.usage.costs import priced, priced_tree

        if summary.children:
            return priced_tree(catalog.tree_of(target.path), options.home).summary
        return priced([summary], home=options.home)[0]
    return summary


def converse(
    options: Options,
    log: Path | None,
    coding: bool = False,
    picks: bool = False,
    prompt: str | None = None,
) -> int:
    """Hold a conversation, and return the exit code. With `picks`, the user picks its session."""
    from wakeline.cli.chat.conversation import Conversation

    flags = structs.replace(options.flags, conversation=True, coding=coding or None)
    options = replace(options, flags=flags, stays_open=True)
    if terminal.can_ask():  # it stays up for a child's question
        options = replace(options, wait_for_approval=True)
    conversation = Conversation(options)
    try:
        summary = asyncio.run(conversation.run(log, picks, prompt))
    except NoModel as error:
        raise UsageError(f"{error}; {_command_to_copy()}") from None
    if summary is None:
        return 0
    report(summary, "code" if conversation.chat.setup.flags.coding else "chat")
    return 0 if terminal.can_ask() else _EXIT_CODES.get(summary.status, 1)


def is_coding_conversation(log: Path) -> bool:
    catalog.fold_log(Reader(log), overview := Overview())
    terms = overview.terms.latest
    return bool(terms and terms.flags.coding)


def interruptibly(work: Awaitable[T]) -> T:
    """Ctrl-C, SIGTERM and SIGHUP cancel the work, which can then tidy up."""
    try:
        return asyncio.run(_with_signals(work))
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None


def conclude(summary: Summary, as_json: bool) -> int:
    if summary.kind == "run" and summary.answer is not None and not as_json:
        with suppress(terminal.ReaderGone):
            terminal.out(jsontext.as_text(summary.answer, 2))
    report(summary)
    if as_json:
        with suppress(terminal.ReaderGone):  # the exit code still has to tell how it went
            terminal.print_json(summary)
    return _EXIT_CODES.get(summary.status, 1)


async def _with_signals(work: Awaitable[T]) -> T:
    task = asyncio.current_task()
    assert task is not None
    for number in stop_signals():
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        signal.signal(number, _unblock)  # asyncio still hears of it, through its wake-up pipe
    return await work


def _unblock(*_: object) -> None:
    """The loop cannot act on a signal while it is stuck writing to a pager that does not read."""
    for stream in (sys.stdout, sys.stderr):
        if not select.select([], [stream], [], 0)[1]:
            terminal.abandon(stream)


def _command_to_copy() -> str:
    words = [word if len(word) < 200 and "\n" not in word else "PROMPT" for word in sys.argv[1:]]
    suggested = providers.suggested_model()
    model = suggested or providers.example_model("anthropic")
    name = [word for word in words[:1] if not word.startswith("-")]
    command = shlex.join(["wakeline", *name, "-m", model, *words[len(name) :]])
    if suggested:
        return f"set `model` in config.yaml, or try: {command}"
    return (
        f"set a provider's API key and name a model, as in: ANTHROPIC_API_KEY=... {command}; "
        "`wakeline doctor` lists the other keys; `wakeline demo` and ollama/MODEL need no key"
    )

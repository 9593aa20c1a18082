"""Checks that a session could start here. It makes no request to a model, and never shows a key."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from wakeline.events import disk
from wakeline.events.errors import WakelineError
from wakeline.events.lock import Lock, is_locked
from wakeline.events.store import Store
from wakeline.runtime.config import loader, providers
from wakeline.runtime.config.schema import Config
from wakeline.runtime.doctor import hooks, library, mcp, sources
from wakeline.runtime.doctor.check import Check
from wakeline.runtime.models import prices
from wakeline.runtime.models.script import Script
from wakeline.tools.system.hidden import HiddenPaths
from wakeline.tools.system.sandbox.program import Unavailable, find_program, which
from wakeline.tools.workers import terminal
from wakeline.tools.workers.availability import troubles

_LOW_SPACE = 200 * 1024 * 1024


def examine(home: Path, workspace: Path, trusted: bool, model: str | None) -> Iterator[Check]:
    """`model` takes the place of the configured one."""
    loaded = loader.defaults()
    try:
        loaded = loader.load(home, None)  # kept if only the project's files are at fault
        loaded = loader.load(home, workspace, trusted=trusted)
        yield Check("config", "ok", f"valid; the roles are {', '.join(loaded.roles)}")
    except WakelineError as error:
        yield Check("config", "error", str(error))
    for warning in loaded.warnings:
        yield Check("config", "warning", warning)
    for warning in filter(None, map(loaded.warning_for, loaded.roles)):
        yield Check("roles", "warning", warning)
    config = loaded.config
    model = model or config.model
    if model is None:
        example = providers.suggested_model() or "PROVIDER/MODEL"
        yield Check("model", "warning", f"none is set; pass -m, or set `model: {example}`")
    tiers = {f"tier {name}": text for name, text in config.tiers.items()}
    for name, text in ({"model": model} | tiers).items():
        if text:
            yield _model(name, text, config, home, workspace)
    yield _keys(config)
    yield _sandbox(config, workspace)
    yield from _hidden_paths(HiddenPaths(config.hidden_paths, [workspace]))
    yield from sources.examine(loaded, workspace)
    yield from hooks.examine(loaded, workspace)
    yield from library.examine(loaded, home, workspace)
    yield from mcp.examine(loaded, home, workspace)
    if config.workers.enabled:
        yield from _workers(config, workspace)
    if shutil.which("git") is None:
        yield Check("git", "error", "not installed; glob, grep and worktrees need it")
    yield _store(Store(home / "sessions"))


def _model(name: str, text: str, config: Config, home: Path, workspace: Path) -> Check:
    try:
        route = providers.parse_route(text, config.providers, workspace)
        providers.check_ready(route, config.providers)
        if route.provider == providers.SCRIPT:
            Script.load(Path(route.model))
    except WakelineError as error:
        return Check(name, "error", f"{text}: {error}")
    tariff = prices.find_tariff(route, config.providers, config.prices, home / "cache")
    if tariff is None:
        status: Literal["warning", "error"] = "warning" if config.budget_usd is None else "error"
        return Check(name, status, f"{text} has no price, which a budget needs; set `prices`")
    return Check(name, "ok", f"{text}, {'free' if tariff.is_free else 'priced'} ({tariff.source})")


def _keys(config: Config) -> Check:
    names = [p.api_key_env for p in config.providers.values() if p.api_key_env and not p.local]
    present = [name for name in names if os.environ.get(name, "").strip()]
    absent = [name for name in names if name not in present]
    message = f"set: {', '.join(present) or 'none'}; not set: {', '.join(absent) or 'none'}"
    return Check("keys", "ok" if present else "warning", message)


def _sandbox(config: Config, workspace: Path) -> Check:
    unasked = config.gate_policies.get("bash") == "auto"
    otherwise = "commands run unconfined and unasked" if unasked else "each command needs approval"
    if config.sandbox == "danger-full-access":
        return Check("sandbox", "warning", f"switched off, so {otherwise}")
    try:
        return Check("sandbox", "ok", f"{config.sandbox}, with {find_program(workspace)}")
    except Unavailable as error:
        message = f"{error.cause}, so {otherwise}"
        return Check("sandbox", "warning", f"{message}. {error.cure}" if error.cure else message)


def _hidden_paths(hidden: HiddenPaths) -> Iterator[Check]:
    for name in hidden.unmatched():
        message = f"`{name}` matches nothing here"
        if name.startswith("/") and HiddenPaths([f".{name}"], hidden.roots).existing():
            message += f"; it is an absolute path, so write `.{name}` for the one in the workspace"
        yield Check("hidden_paths", "warning", message)
    if warning := hidden.tracked_warning():
        yield Check("hidden_paths", "warning", warning)


def _workers(config: Config, workspace: Path) -> Iterator[Check]:
    found = [name for name in config.workers.allow if which(name, workspace)]
    usable = found and not terminal.trouble()
    for trouble in troubles(config.workers.allow, workspace):
        yield Check("workers", "warning" if usable else "error", trouble)
    if usable:
        yield Check("workers", "ok", f"{', '.join(found)}; each uses its own login")
    unasked = config.gate_policies.get("dispatch_worker") == "auto"
    if unasked and config.sandbox == "danger-full-access":
        message = "`gate_policies` allows them under danger-full-access: unasked and unconfined"
        yield Check("workers", "warning", message)


def _store(store: Store) -> Check:
    try:
        disk.make_private_dirs(store.root)
        with tempfile.TemporaryDirectory(dir=store.root, prefix=".doctor-") as trial:
            disk.write_private(Path(trial, "trial"), b"\n")
            lock = Lock(Path(trial))
            locks_work = is_locked(Path(trial))
            lock.release()
    except (OSError, WakelineError) as error:
        return Check("store", "error", f"cannot write to {store.root}: {error}")
    free = shutil.disk_usage(store.root).free
    facts = f"{store.root}; sessions: {sum(1 for _ in store.logs())}; {free / 1e9:.1f} GB free"
    if not locks_work:
        return Check("store", "error", f"{facts}; its file system has no working locks")
    if store.root.stat().st_mode & 0o077:
        return Check("store", "warning", f"{facts}; others can list it, so run `chmod 700` on it")
    return Check("store", "warning" if free < _LOW_SPACE else "ok", facts)

"""The bubblewrap sandbox.

Starting bubblewrap takes longer than most commands, so a session keeps one running. Its commands
share a network, and can reach the servers that its jobs have started. A command that is granted
more than the others gets a sandbox of its own, which ends with it.
"""

import asyncio
import os
import socket
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from wakeline.tools.system import processes
from wakeline.tools.system.processes import Exit
from wakeline.tools.system.sandbox.base import Access, Command
from wakeline.tools.system.sandbox.hints import hints
from wakeline.tools.system.sandbox.instance import Instance
from wakeline.tools.system.sandbox.layout import Layout, Plan
from wakeline.tools.system.sandbox.program import BASE, DEVICES
from wakeline.tools.system.sandbox.undo import Unmounted

if TYPE_CHECKING:
    from wakeline.tools.system.network.proxy import Proxy


@dataclass
class Bubblewrap:
    """If it `keeps` no instance, each command gets a new one. That keeps them apart."""

    _program: str
    _layout: Layout
    _aside: Path  # Files that a command should not have created are moved here.
    _is_the_users: Callable[[Path], bool]  # It tells whether the user created a path.
    _notify: Callable[[str], None]
    _keeps: bool = False
    _is_online: bool = False  # Every command has the whole network.
    _proxy: "Proxy | None" = None  # It serves each instance that has a network of its own.

    def __post_init__(self) -> None:
        self._kept: Instance | None = None
        self._instances: dict[Instance, tuple[Plan, Mapping[str, str], Access]] = {}
        self._running: dict[Unmounted, Command] = {}
        self._with_jobs: list[Instance] = []  # once for each job
        self._lock = asyncio.Lock()

    async def run(self, command: Command) -> Exit:
        access, env = command.access, command.env
        is_apart = not self._keeps or access.network != self._is_online
        is_apart |= self._layout.changes_mounts(access)
        async with self._lock:
            self._restore_guarded()
            plan = self._layout.plan(env, access)
            instance = await (self._start if is_apart else self._fitting)(plan, env, access)
        inside = self._layout.environment(env, access) | {processes.MARK: command.mark}
        if self._proxy and not access.network:
            inside = self._proxy.environment(inside)
        with self._guarding(plan, command):
            self._with_jobs += [instance] if command.is_job else []
            try:
                return await instance.run(command, inside)
            finally:
                if command.is_job:
                    self._with_jobs.remove(instance)
                if is_apart:
                    await self._end(instance, "has ended")

    @contextmanager
    def wrap(self, command: Command) -> Iterator[tuple[list[str], dict[str, str]]]:
        plan = self._layout.plan(command.env, command.access)
        words = [*self._words(plan, command.access), "--chdir", str(command.cwd)]
        with self._guarding(plan, command):
            env = self._layout.environment(command.env, command.access)
            yield [*words, "--setenv", processes.MARK, command.mark, "--"], env

    async def check(self) -> None:
        """A job can write at any time, so it must not stay in a sandbox that has lost a guard."""
        async with self._lock:
            if self._with_jobs:
                self._restore_guarded()
            for instance in dict.fromkeys(self._with_jobs):
                if instance in self._instances:
                    _, env, access = self._instances[instance]
                    await self._end_if_unfit(instance, self._layout.plan(env, access))

    async def socket(self, family: socket.AddressFamily) -> socket.socket | None:
        if self._is_online:
            return None
        if self._kept is None:
            raise OSError("the sandbox is not running")
        return await self._kept.socket(family)

    def hints(self, output: str, access: Access) -> list[str]:
        return hints(output, access, has_proxy=self._proxy is not None)

    async def aclose(self) -> None:
        for instance in list(self._instances):
            await self._end(instance, "has ended")

    async def _fitting(self, plan: Plan, env: Mapping[str, str], access: Access) -> Instance:
        if self._kept:
            await self._end_if_unfit(self._kept, plan)
        self._kept = self._kept or await self._start(plan, env, access)
        return self._kept

    async def _end_if_unfit(self, instance: Instance, plan: Plan) -> None:
        old, new = self._instances[instance][0].mounts, plan.mounts
        differing = (str(path) for path in (*old, *new) if old.get(path) != new.get(path))
        if instance.ending:
            await self._end(instance, instance.ending)
        elif path := (old != new and next(differing)) or instance.lost_mount():
            await self._end(instance, f"was rebuilt, because {path} changed")

    async def _start(self, plan: Plan, env: Mapping[str, str], access: Access) -> Instance:
        instance = await Instance.start([*self._words(plan, access), "--chdir", "/"], plan.mounts)
        self._instances[instance] = (plan, env, access)
        if self._proxy and not access.network:
            try:
                await instance.resources.enter_async_context(self._proxy.serving(instance.socket))
            except BaseException:
                await self._end(instance, "did not start")
                raise
        return instance

    async def _end(self, instance: Instance, why: str) -> None:
        self._instances.pop(instance, None)
        self._kept = None if instance is self._kept else self._kept
        await instance.end(why)

    def _words(self, plan: Plan, access: Access) -> list[str]:
        words = [self._program, *BASE, *([] if access.network else ["--unshare-net"])]
        if access.nests and os.getuid() == 0:
            words += ["--unshare-user", "--uid", "1000", "--gid", "1000"]
        return [*words, *plan.words, *DEVICES]

    @contextmanager
    def _guarding(self, plan: Plan, command: Command) -> Iterator[None]:
        self._running[unmounted := Unmounted(plan.guarded)] = command
        try:
            yield
        finally:
            self._restore(unmounted, self._running.pop(unmounted))

    def _restore_guarded(self) -> None:
        for unmounted, command in self._running.items():
            self._restore(unmounted, command)

    def _restore(self, unmounted: Unmounted, command: Command) -> None:
        for path in unmounted.restore(self._aside, self._is_the_users):
            self._notify(f"{path} appeared during a command; it is now in {self._aside}")
            command.on_output(
                os.fsencode(f"\n{path}: Read-only file system; the change was undone\n")
            )

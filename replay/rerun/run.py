"""Plays a recording through the loop, and its children through theirs."""

import os
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import msgspec

from wakeline.events.errors import UsageError, WakelineError
from wakeline.events.store import Store
from wakeline.projections.family import SUBAGENT
from wakeline.replay.diff import steady
from wakeline.replay.rerun import playback, recording
from wakeline.replay.rerun.playback import Diverged, Divergence, Player
from wakeline.replay.rerun.recording import Recording, RunRecording, Step
from wakeline.replay.rerun.scratch import clone, mover
from wakeline.runtime.agent.replies import Replies
from wakeline.runtime.agent.sender import Sender
from wakeline.runtime.calls.approvals import Asker
from wakeline.runtime.calls.jobs import BackgroundJobs
from wakeline.runtime.loop import Agent, Calls
from wakeline.runtime.session.log import Session
from wakeline.runtime.session.tree import Parked
from wakeline.runtime.setup.options import Options
from wakeline.runtime.setup.resolve import resolve
from wakeline.runtime.setup.settings import Setup
from wakeline.runtime.snapshots.recorder import Recorder
from wakeline.runtime.workspace import worktrees
from wakeline.runtime.workspace.commands import Commands
from wakeline.tools.builtin.jobs import Jobs
from wakeline.tools.mcp.names import SEARCH
from wakeline.tools.mcp.recorded import stand_in
from wakeline.tools.provider import FixedTools
from wakeline.tools.system.files import workspace_of


class Outcome(msgspec.Struct, frozen=True):
    session: str
    steps: int  # that were played
    divergence: Divergence | None  # the first


async def rerun(
    path: Path,
    options: Options,
    *,
    live: bool,
    folder: Path | None = None,
    asker: Asker | None = None,
) -> Outcome:
    """With `live`, tools run in `folder`, or in a scratch clone at the recorded commit."""
    recorded = recording.load(path)
    if isinstance(recorded, RunRecording):
        if live:
            raise UsageError("live tools cannot rerun a workflow run; name one of its tasks")
        return await _rerun_tasks(recorded, Store.around(path), options)
    with ExitStack() as stack:
        scratch = Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="wakeline-rerun-"))
        ).resolve()
        workspace = folder.resolve() if folder else scratch / "work" / recorded.workspace.name
        if folder and not folder.is_dir():
            raise UsageError(f"{folder} is not a folder")
        if live and not folder:
            clone(recorded, workspace)
        session = stack.enter_context(Session.create(Store(scratch / "store"), "rerun", workspace))
        run = _Run(recorded, session, workspace, options, live, asker)
        try:
            await run.play(prepare=live and not folder)
        except Diverged as found:
            return Outcome(recorded.header.id, run.player.played, found.divergence)
        return Outcome(recorded.header.id, run.player.played, None)


async def _rerun_tasks(run: RunRecording, store: Store, options: Options) -> Outcome:
    steps = 0
    for task in run.tasks:
        if (path := store.log_of(task)) is None:
            raise WakelineError(
                f"cannot rerun {run.header.id}: the log of its task {task} is missing"
            )
        outcome = await rerun(path, options, live=False)
        steps += outcome.steps
        if outcome.divergence:
            return Outcome(run.header.id, steps, _in_child(outcome.divergence, task))
    if not steps:
        raise WakelineError(f"cannot rerun {run.header.id}: no task has a reply of a model")
    return Outcome(run.header.id, steps, None)


def _in_child(divergence: Divergence, child: str) -> Divergence:
    return msgspec.structs.replace(divergence, child=divergence.child or child)


@dataclass
class _Run:
    _recorded: Recording
    _session: Session
    _workspace: Path
    _options: Options
    _live: bool
    _asker: Asker | None

    def __post_init__(self) -> None:
        recorded, workspace = self._recorded, self._workspace
        self._live_shell: tuple[Commands, BackgroundJobs] | None = None
        old = recorded.workspace
        if self._live and len(old.parts) > 1:
            places = [str(old), str(workspace)]
            self.player = Player(
                recorded.steps,
                lambda text, tool: steady(text, places, tool),
                mover(old, workspace),
            )
        else:
            self.player = Player(recorded.steps, lambda text, _: text, str)

    async def play(self, prepare: bool) -> None:
        try:
            await self._play(prepare)
        finally:
            if self._live_shell:
                commands, jobs = self._live_shell
                await jobs.aclose()
                await commands.aclose()

    def _shell(self, setup: Setup, recorder: Recorder) -> tuple[Commands, BackgroundJobs]:
        """The recording has the notices about jobs, so the live ones send none."""
        if self._live_shell is None:
            commands = setup.commands(self._session, keeps=True)
            jobs = BackgroundJobs(self._session, commands, recorder, notifies=False)
            self._live_shell = commands, jobs
        return self._live_shell

    async def _play(self, prepare: bool) -> None:
        session = self._session
        while (step := self.player.upcoming) and not session.position.in_turn:
            setup = self._setup(step)
            command, prepare = setup.config.setup_command if prepare else None, False
            if failure := await worktrees.prepare(session, setup.workspace, setup.sandbox, command):
                raise WakelineError(failure.message)
            with suppress(Parked):
                await self._agent(setup, step).turn()
        if session.state.approvals.open:
            raise UsageError("a call needs approval, and nobody answered; see --allow")
        self.player.check_results(session.state.surface.messages)

    async def _play_child(self, call_id: str) -> None:
        started = self.player.current.children.get(call_id)
        if started is None:
            return
        self._session.append(started)
        path = Store.around(self._recorded.path).log_of(started.id)
        recorded = recording.load(path) if path and started.kind == SUBAGENT else None
        if isinstance(recorded, Recording):
            store = self._session.store
            with Session.create(store, started.id, self._workspace) as session:
                child = replace(self, _recorded=recorded, _session=session)
                try:
                    await child.play(prepare=False)
                except Diverged as found:
                    raise Diverged(_in_child(found.divergence, started.id)) from None

    def _setup(self, step: Step) -> Setup:
        recorded, flags = self._recorded, self._options.flags
        # The log's other flags are not taken over: a file must not be able to loosen the gate.
        role = step.role if recorded.origin else flags.role or step.role
        flags = msgspec.structs.replace(flags, role=role, coding=step.is_coding or None)
        project = recorded.repository if recorded.repository.is_dir() else workspace_of(Path.cwd())
        inside = Path(
            os.path.relpath(recorded.header.cwd or recorded.workspace, recorded.workspace)
        )
        cwd = self._workspace / inside if ".." not in inside.parts else self._workspace
        cwd.mkdir(parents=True, exist_ok=True)
        options = replace(self._options, flags=flags)
        setup = resolve(
            cwd,
            options,
            workspace=self._workspace,
            project=project,
            offline=step.route,
            origin=recorded.origin,
        )
        if self._asker is None and setup.config.gate_mode == "ask":
            setup = replace(setup, config=msgspec.structs.replace(setup.config, gate_mode="deny"))
        return setup

    @cached_property
    def _mcp_tools(self) -> FixedTools:
        """With the search tool, the model could also call tools that it was not offered."""
        steps = self._recorded.steps
        names = {tool.name for step in steps for tool in step.tools}
        if SEARCH in names:
            names |= {call.name for step in steps for call in step.reply.calls}
        return FixedTools(filter(None, map(stand_in, names)))

    def _agent(self, setup: Setup, step: Step) -> Agent:
        session, player = self._session, self.player
        player.built_ins = setup.built_ins
        limits = playback.RecordedLimits(session, setup.role, player, step.role)
        providers = (*self._options.providers, lambda: self._mcp_tools)
        tools = setup.toolset(replace(self._options, providers=providers))
        prompt = playback.RecordedPrompt(session, setup, tools, player, self._live)
        calls: Calls = playback.RecordedCalls(session, tools.allowed(), player, self._play_child)
        recorder = Recorder(session, setup.workspace, is_enabled=False)  # This log is thrown away.
        if self._live:
            touch, hook = prompt.instructions.touch, self._options.after_tool
            commands, jobs = self._shell(setup, recorder)
            services = setup.call_services(
                session, tools, commands, recorder, touch, hook, {Jobs: lambda: jobs}
            )
            calls = playback.LiveCalls(services, self._asker, player, self._play_child)
        replies = Replies(Sender(session, setup.model, player, limits))
        return Agent(session, prompt, replies, calls, limits, recorder)

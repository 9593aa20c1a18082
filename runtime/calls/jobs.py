"""A session's background jobs. They end with its host, and none is ever started again."""

import asyncio
import math
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from hashlib import sha256

from msgspec.structs import asdict

from wakeline.events import vocabulary as v
from wakeline.events.errors import LogWriteError, WakelineError
from wakeline.events.messages import Source, new_id
from wakeline.events.secrets.masker import without_colour
from wakeline.events.writer import now_ms
from wakeline.projections.jobs import NOTICE_KIND, WITH_THE_HOST
from wakeline.runtime.session.log import Session
from wakeline.runtime.snapshots.recorder import Recorder
from wakeline.runtime.workspace.commands import Commands, output_folder
from wakeline.runtime.workspace.ports import ExposedPorts
from wakeline.tools.builtin.jobs import Job, Output
from wakeline.tools.contract import ToolError
from wakeline.tools.system import awake
from wakeline.tools.system.clipper import Clipper
from wakeline.tools.system.sandbox.base import Access, SandboxEnded

MOST_RUNNING = 16
_CHECK_EVERY = 1.0  # seconds
_SEARCHED_BYTES = 1 << 20
_KEPT_BYTES = 16 << 20  # of a job's output between two reads


@dataclass
class _Job:
    registered: v.JobRegistered
    access: Access
    unread: Clipper
    changed: asyncio.Event = field(default_factory=asyncio.Event)  # It printed, or ended.
    latest: bytearray = field(default_factory=bytearray)  # the end of `unread`, for a search
    command: asyncio.Task[int] | None = None
    stop: tuple[str, str] | None = None  # the cause and the reason, once it is asked to stop
    settled: v.JobSettled | None = None
    waiters: int = 0
    is_known_to_end: bool = False  # The model has killed it, so it needs no notice.

    @property
    def listed(self) -> Job:
        data, settled = self.registered, self.settled
        status = settled.status if settled else "stopping" if self.stop else "running"
        return Job(data.job_id, data.kind, status, data.label, settled.detail if settled else None)


class BackgroundJobs:
    def __init__(
        self,
        session: Session,
        commands: Commands,
        recorder: Recorder,
        ports: ExposedPorts | None = None,
        notifies: bool = True,
    ) -> None:
        self.root = recorder.root
        self._session, self._commands, self._recorder = session, commands, recorder
        self._ports, self._notifies = ports, notifies
        self._jobs: dict[str, _Job] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._watcher: asyncio.Task[None] | None = None

    def settle_lost(self) -> None:
        """Close the jobs that an earlier host left open."""
        for registered in list(self._session.state.jobs.open.values()):
            self._session.append(_settled(registered, "killed", WITH_THE_HOST, "its host ended"))

    def start(self, call_id: str, command: str, access: Access) -> str:
        session = self._session
        if len(self._tasks) >= MOST_RUNNING:
            raise ToolError(f"{MOST_RUNNING} jobs are running already; stop one with job_kill.")
        # It is not random, so that a rerun of the session gives its jobs the same ids.
        job_id = f"bash-{sha256(f'{session.here} {call_id}'.encode()).hexdigest()[:16]}"
        registered = v.JobRegistered(
            job_id=job_id,
            owner=session.header.id,
            kind="bash",
            label=command,
            started_at=now_ms(),
            tool_call=v.JobCall(call_id, call_id),
        )
        seq = session.append(registered).seq
        session.commit()
        access = access._replace(credentials=False)  # Other jobs could take them from it.
        self._jobs[job_id] = job = _Job(registered, access, self._clipper(job_id))
        self._tasks.add(task := asyncio.create_task(self._run(job, call_id, seq)))
        task.add_done_callback(self._tasks.discard)
        if self._watcher is None or self._watcher.done():
            self._watcher = asyncio.create_task(self._watch())
        return job_id

    @property
    def is_running(self) -> bool:
        return any(not job.settled for job in self._jobs.values())

    def all(self) -> list[Job]:
        return [job.listed for job in self._jobs.values()]

    async def read(self, job_id: str, seconds: float, until: str | None) -> Output:
        job = self._find(job_id)
        job.waiters += 1
        timed_out = seconds > 0
        try:
            with suppress(TimeoutError):
                async with awake.timeout(seconds):
                    while not (
                        job.settled
                        or (until and until in without_colour(job.latest.decode(errors="replace")))
                    ):
                        job.changed.clear()
                        await job.changed.wait()
                timed_out = False
        finally:
            job.waiters -= 1
        job.latest.clear()
        text, job.unread = job.unread.text(), self._clipper(job_id)
        # A secret file may have appeared since the job began.
        text = masker.mask(text) if (masker := self._commands.secrets.masker()) else text
        return Output(job.listed, text, tuple(self._commands.hints(text, job.access)), timed_out)

    async def kill(self, job_id: str, reason: str) -> Job:
        job = self._find(job_id)
        job.is_known_to_end = True
        self._stop(job, "kill", reason)
        await self._until_settled(job)  # The model may want to use the job's port next.
        return job.listed

    async def dismiss(self, job_id: str, reason: str) -> None:
        """Stop a job for the user. That starts no turn: the model hears of it in its next one."""
        job = self._find(job_id)
        self._stop(job, WITH_THE_HOST, reason)
        await self._until_settled(job)

    async def stop_all(self, reason: str, cause: str = "kill") -> None:
        for job in self._jobs.values():
            self._stop(job, cause, reason)
        if self._tasks:
            await asyncio.wait(self._tasks)

    async def aclose(self) -> None:
        await self.stop_all("the session's host ended", WITH_THE_HOST)
        if self._watcher:
            self._watcher.cancel()
            await asyncio.wait([self._watcher])

    async def _until_settled(self, job: _Job) -> None:
        while not job.settled:
            job.changed.clear()
            await job.changed.wait()

    def _find(self, job_id: str) -> _Job:
        if job_id not in self._jobs:
            known = ", ".join(self._jobs) or "none"
            raise ToolError(f"There is no job {job_id}; this host has started: {known}.")
        return self._jobs[job_id]

    def _stop(self, job: _Job, cause: str, reason: str) -> None:
        if not (job.settled or job.stop):
            job.stop = (cause, reason)
            if job.command:
                job.command.cancel()

    async def _run(self, job: _Job, call_id: str, seq: int) -> None:
        def on_output(data: bytes) -> None:
            job.unread.write(data)
            job.latest += data
            del job.latest[:-_SEARCHED_BYTES]
            job.changed.set()

        async def run() -> int:
            label = job.registered.label
            return (await self._commands.run(label, on_output, math.inf, job.access, seq)).code

        with suppress(LogWriteError):  # The loop meets the same error.
            async with self._recorder.during_call(self._session, call_id, None, is_job=True):
                job.command = asyncio.create_task(run())
                if job.stop:
                    job.command.cancel()
                await asyncio.wait([job.command])
            self._settle(job, job.command)

    def _settle(self, job: _Job, command: asyncio.Task[int]) -> None:
        session, error = self._session, None if command.cancelled() else command.exception()
        if command.cancelled():
            cause, reason = job.stop or (WITH_THE_HOST, "")
            ending = ("killed", cause, "; ".join(filter(None, ("signal: SIGTERM", reason))))
        elif isinstance(error, SandboxEnded):
            ending = ("killed", "kill", f"the sandbox {error.why}")
            session.notify(
                f"the job `{job.registered.label[:80]}` ended, since the sandbox {error.why}"
            )
        elif error:
            ending = ("failed", "producer", str(error))
        else:
            ending = ("completed", "producer", f"exit code: {command.result()}")
        job.settled = _settled(job.registered, *ending)
        job.changed.set()
        session.append(job.settled)
        is_closing = job.stop is not None and job.stop[0] == WITH_THE_HOST
        if self._notifies and not (job.waiters or job.is_known_to_end or is_closing):
            session.enqueue(_notice(job.settled))
        session.commit_or_seal()

    async def _watch(self) -> None:
        """While jobs run, keep their ports open and the sandbox's guards checked."""
        async with self._ports.opened() if self._ports else nullcontext():
            while self._tasks:
                await asyncio.wait(self._tasks, timeout=_CHECK_EVERY)
                with suppress(OSError, WakelineError):  # The next step reports it.
                    await self._commands.check()

    def _clipper(self, job_id: str) -> Clipper:
        path = output_folder(self._session) / f"{job_id}-{new_id()[:8]}.txt"
        return Clipper(path, _KEPT_BYTES)


def _settled(registered: v.JobRegistered, status: str, cause: str, detail: str) -> v.JobSettled:
    return v.JobSettled(
        **asdict(registered),
        finished_at=now_ms(),
        status=status,
        cause=cause,
        producer_reported=cause == "producer",
        detail=detail,
    )


def _notice(settled: v.JobSettled) -> v.UserMessage:
    label = " ".join(settled.label.split())[:200]
    summary = f"background job {settled.job_id} ({label}) {settled.status}: {settled.detail}"
    source = Source(NOTICE_KIND, form="notice", summary=summary)
    return v.UserMessage.of(f"The {summary}. Read its output with job_output.", source)

"""Runs a coding CLI for a session: in its sandbox, on its budget, and into its log."""

import asyncio
import os
import re
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from wakeline.events import disk, jsontext
from wakeline.events import vocabulary as v
from wakeline.events.messages import Usage, new_id
from wakeline.runtime.children.claude_runtime import claude_session
from wakeline.runtime.config.roles import Role
from wakeline.runtime.config.schema import Config
from wakeline.runtime.models.choice import ModelChoice
from wakeline.runtime.policy.limits import Limits
from wakeline.runtime.session.log import Session
from wakeline.runtime.session.recovery import process_mark
from wakeline.runtime.setup.settings import allowed_workers
from wakeline.runtime.snapshots.recorder import Mark, Recorder
from wakeline.runtime.workspace.commands import Commands, SandboxSettings
from wakeline.runtime.workspace.location import Workspace
from wakeline.tools.contract import Interrupted, ToolError
from wakeline.tools.system import awake, git
from wakeline.tools.system.sandbox.base import Access
from wakeline.tools.system.secretfiles import SecretFiles
from wakeline.tools.system.shell.hosts import is_allowed
from wakeline.tools.workers import brief, clis, terminal, tool
from wakeline.tools.workers.base import Job, Persona, Reading
from wakeline.tools.workers.locks import workspace_lock
from wakeline.tools.workers.output import Account, Capture
from wakeline.tools.workers.status import error_of, hints, status_of
from wakeline.tools.workers.tool import Dispatch, Report


@dataclass(frozen=True)
class WorkerTools:
    """The runtime's side of `dispatch_worker`."""

    session: Session
    workspace: Workspace
    sandbox: SandboxSettings
    config: Config
    role: Role
    limits: Limits
    recorder: Recorder

    async def dispatch(self, call_id: str, asked: Dispatch) -> Report:
        place, settings = self.workspace, self.config.workers
        cwd = tool.check(asked, allowed_workers(self.role, self.config), place.root, place.cwd)

        def on_wait() -> None:
            self.session.notify("waiting for another worker in this workspace")

        async with workspace_lock(
            place.home, place.root, asked.role, settings.timeout_sec, on_wait
        ):
            if (left := self.limits.left_usd()) is not None and left <= 0:
                raise ToolError("Not started: the budget is spent.")
            job = Job(
                asked.role,
                cwd,
                dict(os.environ),
                next((m for name, m in settings.models.items() if name == asked.worker), None),
                settings.test_command or self.config.test_command,
                sandboxed=self.sandbox.program is not None,
                budget_usd=left,
                persona=self._persona() if self.role.runtime == "claude" else None,
            )
            return await _Worker(self, call_id, asked, job).run()

    def _persona(self) -> Persona:
        role, origin = self.role, self.session.state.family.origin
        lists = [role.permissions.network, *(b.network for b in (origin.bounds if origin else ()))]
        named = dict.fromkeys(host for hosts in lists for host in hosts)
        hosts = [host for host in named if all(is_allowed(host, allowed) for allowed in lists)]
        writes, resumed = "write" in role.tools, claude_session(self.session)
        programs = role.programs
        for listed in filter(None, (bound.programs for bound in (origin.bounds if origin else ()))):
            programs = tuple(name for name in listed if programs is None or name in programs)
        return Persona(role.system_prompt, writes, programs, hosts, role.max_turns, resumed)


class _Worker:
    """One dispatch. However it ends, the log gets its start and its end, and the model a report."""

    def __init__(self, workers: WorkerTools, call_id: str, asked: Dispatch, job: Job) -> None:
        self._session = session = workers.session
        self._workspace, self._sandbox = workers.workspace, workers.sandbox
        self._config, self._recorder = workers.config, workers.recorder
        self._call_id = call_id
        self._asked = asked
        self._id = f"worker-{new_id()[:8]}"
        self._evidence = session.path.parent / "workers" / self._id
        self._cli = clis.CLIS[asked.worker](job, Reading(lambda text: self._account.say(text)))
        self._own_keys, self._other_keys = clis.credentials(
            self._cli, self._sandbox.hidden_variables
        )
        keys = [
            job.env[name]
            for name in (*self._own_keys, *self._other_keys)
            if "KEY" in name or "TOKEN" in name
        ]
        of_files = SecretFiles(self._workspace.roots).masker()
        self._account: Account = Account(self._config.workers.max_output_chars, keys, of_files)
        self._terminal: terminal.Terminal | None = None

    async def run(self) -> Report:
        job = self._cli.job
        watched = job.role != "validate" or not job.sandboxed
        before = await self._recorder.mark(self._session) if watched else None
        if isinstance(before, v.Baseline) and job.role != "validate":
            self._session.append(before)
            self._session.commit()
        began = time.monotonic()
        try:
            status = await self._in_terminal()
        except asyncio.CancelledError:
            report = await self._conclude("ABORTED", began, before)
            raise Interrupted(tool.render(report)) from None
        return await self._conclude(status, began, before)

    async def _in_terminal(self) -> v.WorkerStatus:
        with ExitStack() as stack:
            try:
                self._terminal = running = self._start(stack)
            except (terminal.CannotStart, OSError) as error:
                self._cli.reading.error = str(error)
                self._log_start(None)
                return "ERROR"
            try:
                self._log_start(running.name)
                async with awake.timeout(self._config.workers.timeout_sec):
                    await running.wait()
            except TimeoutError:
                return "TIMEOUT"
            finally:
                await self._close(running)
        return status_of(self._cli, running.exit_code)

    async def _close(self, running: terminal.Terminal) -> None:
        """A CLI's message about being interrupted must not replace its earlier error."""
        reading = self._cli.reading
        error, interrupted = reading.error, running.is_alive
        try:
            await running.close()
        finally:
            if interrupted:
                reading.error = error

    def _start(self, stack: ExitStack) -> terminal.Terminal:
        cli, root, name = self._cli, self._workspace.root, self._asked.worker
        launch, program = cli.launch(), clis.find(name, root)
        files = self._keep({"prompt.txt": brief.compose(cli.job, self._asked.task), **launch.files})
        argv = [program or name, *(str(files.get(word, word)) for word in launch.arguments)]
        command = {"argv": argv, "cwd": str(cli.job.cwd), "env": launch.env}
        self._keep({"command.json": jsontext.as_text(command, 2)})
        capture = stack.enter_context(
            closing(Capture(self._evidence / "output.log", cli.feed_line))
        )
        if program is None:
            raise terminal.CannotStart(f"`{name}` is not on the PATH")

        seq = self._session.position.calls[self._call_id].seq
        assert seq is not None
        mark, access = process_mark(self._session, seq), Access()
        if cli.job.sandboxed:
            access = clis.access(cli, Path(program), root)
            access = access._replace(shown=[*access.shown, *(files[name] for name in launch.files)])
        mode = "read-only" if cli.job.role == "validate" else self._sandbox.mode
        commands = Commands(self._session, self._workspace, self._sandbox._replace(mode=mode))
        prefix, env = stack.enter_context(
            commands.confined(cli.job.cwd, mark, access, capture.write)
        )
        # With CLAUDECODE set, Claude takes itself to be inside another session, and declines.
        env = {k: value for k, value in env.items() if k not in (*self._other_keys, "CLAUDECODE")}
        return terminal.Terminal(
            [*prefix, *argv],
            cwd=cli.job.cwd,
            env={**env, **self._own_keys, **launch.env, "PWD": str(cli.job.cwd)},
            stdin=files["prompt.txt"],
            mark=mark,
            wrapped=bool(prefix),
            on_output=capture.write,
        )

    def _keep(self, texts: Mapping[str, str]) -> dict[str, Path]:
        disk.make_private_dirs(self._evidence)
        for name, text in texts.items():
            disk.write_private(self._evidence / name, text.encode(errors="replace"))
        return {name: self._evidence / name for name in texts}

    def _log_start(self, terminal_name: str | None) -> None:
        asked, evidence = self._asked, str(self._evidence)
        task = self._line(asked.task, 200)
        self._session.append(
            v.WorkerStarted(
                self._id, self._call_id, asked.worker, asked.role, terminal_name, task, evidence
            )
        )
        self._session.commit()

    async def _conclude(self, status: v.WorkerStatus, began: float, before: Mark) -> Report:
        cli, reading = self._cli, self._cli.reading
        if not re.fullmatch(r"[\w-]{8,80}", f"{reading.session or ''}"):  # it goes into a glob
            reading.session = None
        self._account.say(cli.unseen() if reading.session else "")
        output = self._account.text()
        code = self._terminal.exit_code if self._terminal else None
        error = error_of(cli, status, code, output)
        advice, reviewed = hints(cli, status, error, output), cli.job.role == "validate"
        files = None
        try:
            if before:
                files = tuple(await self._recorder.changed_since(self._session, before))
        except git.GitError as trouble:
            advice.append(f"which files it changed is not known: {trouble}")
        if not (before or reviewed) and (self._workspace.root / ".git").exists():
            advice.append("which files it changed is not known: `git status` failed beforehand")
        if reviewed and files:
            names = self._line(", ".join(files), 500)
            advice.append(f"files changed during a review that had no sandbox: {names}")
        usage, has_verdict = self._usage(), reviewed and status == "COMPLETED"
        transcript = cli.transcript() if reading.session else None
        ended = v.WorkerEnded(
            id=self._id,
            status=status,
            exit_code=code,
            duration_ms=round((time.monotonic() - began) * 1000),
            verdict=brief.verdict(str(reading.answer)) if has_verdict else None,
            tail=output[-300:],
            answer=self._account.masked(str(reading.answer)) if cli.job.persona else None,
            evidence=str(self._evidence),
            files=() if reviewed else files or (),
            model=reading.model,
            usage=usage,
            session=reading.session and str(reading.session),
            transcript=str(transcript) if transcript else None,
        )
        self._session.append(ended)
        return Report(
            id=self._id,
            worker=self._asked.worker,
            role=cli.job.role,
            status=status,
            exit_code=code,
            duration_ms=ended.duration_ms or 0,
            verdict=ended.verdict,
            denied=tuple(dict.fromkeys(self._line(denial, 200) for denial in reading.denied[:50])),
            cost_usd=usage.cost_usd if usage else 0.0,
            files=None if reviewed else files,
            error=self._line(error, 1000) if error else None,
            hints=tuple(advice),
            evidence=ended.evidence,
            output=output,
        )

    def _usage(self) -> Usage | None:
        """A worker that ran and reported no usage has an unknown cost, which is not zero."""
        reading, config = self._cli.reading, self._config
        used = self._cli.usage()
        usage = used or (Usage(0, 0) if self._terminal else None)
        if used and used.cost_usd is None and reading.model:
            provider, _, model = reading.model.partition("/")
            usage = ModelChoice(v.Route(provider, model), config, self._workspace.home).priced(
                replace(used, summed=True)
            )
        if usage and usage.cost_usd is None and self._cli.job.budget_usd is not None:
            self._session.notify(f"the budget leaves out {self._id}, whose cost is not known")
        return usage

    def _line(self, text: str, width: int) -> str:
        return " ".join(self._account.masked(text[: width + 8192]).split())[:width]

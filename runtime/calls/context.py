"""The runtime's side of the tool contract: everything that one call can use."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar, cast

from wakeline.events import attachments
from wakeline.events.messages import Image, new_id
from wakeline.events.position import OpenCall
from wakeline.events.secrets import Masker
from wakeline.events.vocabulary import FORMAT_VERSION, ApprovalDecided, Payload
from wakeline.projections.instructions import Provenance
from wakeline.runtime.calls.toolset import Toolset
from wakeline.runtime.calls.values import AfterTool
from wakeline.runtime.config.saved_prefixes import SavedPrefixes
from wakeline.runtime.policy.gate import GatePolicy
from wakeline.runtime.session.log import Session
from wakeline.runtime.snapshots.recorder import Recorder
from wakeline.runtime.workspace.commands import Commands, output_folder
from wakeline.runtime.workspace.location import Workspace
from wakeline.tools.builtin.jobs import Jobs
from wakeline.tools.builtin.masking import FileMasking
from wakeline.tools.contract import Needs, ToolError
from wakeline.tools.system.clipper import Clipper
from wakeline.tools.system.files import Files
from wakeline.tools.system.freshness import Freshness
from wakeline.tools.system.processes import Exit
from wakeline.tools.system.readonly import LocalFiles
from wakeline.tools.system.sandbox.base import Access

S = TypeVar("S")
# Makes the implementation of each protocol that tools may ask for. It is called at each use.
Factories = Mapping[type, Callable[[], object]]


class CallServices(NamedTuple):
    """What all the calls of a session share."""

    session: Session
    tools: Toolset
    policy: GatePolicy
    workspace: Workspace
    files: Files
    commands: Commands
    factories: Factories
    after_tool: AfterTool | None
    recorder: Recorder
    saved_prefixes: SavedPrefixes


class CallContext:
    def __init__(
        self, services: CallServices, open_call: OpenCall, access: Access, needs: Needs
    ) -> None:
        self._services = services
        self._session = services.session
        self._seq = open_call.seq
        self._access = access
        self._answer = open_call.answer
        self.call_id = open_call.call.id
        self.cwd = services.files.cwd
        # A job may swap a link at any time, so a name keeps the path that the gate has judged.
        judged = dict(zip(needs.aliases, (*needs.reads, *needs.writes), strict=False))
        self.files = replace(services.files, judged=judged)
        self.freshness = Freshness(services.files, services.session.state.known.files)
        self.read_only = LocalFiles()
        self.images: list[Image] = []
        self.output: Clipper | None = None  # of the running command, in case it is cancelled

    @property
    def output_schema(self) -> Any:
        task = self._session.state.turn.task
        return task.schema if task else None

    @property
    def approval(self) -> ApprovalDecided:
        assert self._answer is not None
        return self._answer

    def service(self, kind: type[S]) -> S:
        if kind not in self._services.factories:
            raise ToolError("This session cannot use that tool.")
        return cast(S, self._services.factories[kind]())

    def provenance(self) -> Provenance:
        return self._session.state.provenance(str(self.cwd), f"dsh-v{FORMAT_VERSION}")

    def attach(self, image: bytes, name: str | None = None) -> None:
        self.images.append(attachments.save(self._session.store, image, name))

    def report_progress(self, text: str) -> None:
        self._session.on_output(self.call_id, f"{text}\n".encode(errors="replace"))

    def masking(self) -> Callable[[str], str]:
        files, variables = self._services.commands.secrets.masker(), Masker.of_variables(os.environ)
        return lambda text: variables.mask(files.mask(text))

    def clipper(self) -> Clipper:
        return Clipper(output_folder(self._session) / f"{self._seq}-{new_id()[:8]}.txt")

    async def shell(self, command: str, output: Clipper, timeout: float) -> Exit:
        self.output = output
        self.service(FileMasking).expire()
        session, commands = self._session, self._services.commands

        def write(data: bytes) -> None:
            output.write(data)
            session.on_output(self.call_id, data)

        is_live = any(watcher.follows_output for watcher in session.observers.watchers)
        return await commands.run(command, write, timeout, self._access, self._seq, is_live)

    def start_job(self, command: str) -> str:
        if self._session.state.plan.active and not self._access.read_only:
            raise ToolError("Not started: plan mode began just now.")
        return self.service(Jobs).start(self.call_id, command, self._access)

    def hints(self, output: str) -> list[str]:
        return self._services.commands.hints(output, self._access)

    def record(self, data: Payload) -> None:
        self._session.append(data)

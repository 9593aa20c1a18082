"""The runtime's side of the tool contract: what one call can reach."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from wakeline.events.messages import new_id
from wakeline.events.position import OpenCall
from wakeline.events.vocabulary import FORMAT_VERSION, Payload
from wakeline.projections.instructions import Provenance
from wakeline.runtime.policy.limits import Limits
from wakeline.runtime.session.log import Session
from wakeline.runtime.setup.resolve import Setup
from wakeline.runtime.workspace.commands import Commands
from wakeline.tools.builtin.memory.notes import NoteStore
from wakeline.tools.builtin.runs import Runs
from wakeline.tools.builtin.subagents import Children
from wakeline.tools.builtin.web.guard import Guard
from wakeline.tools.contract import ToolError
from wakeline.tools.system.clipper import Clipper
from wakeline.tools.system.files import Files
from wakeline.tools.system.processes import Exit
from wakeline.tools.system.readonly import LocalFiles
from wakeline.tools.system.sandbox.bubblewrap import Access
from wakeline.tools.workers.tool import Dispatch, Report

if TYPE_CHECKING:
    from wakeline.runtime.children.manager import ChildManager


def output_folder(session: Session) -> Path:
    return session.path.parent.resolve() / "output"


class CallServices(NamedTuple):
    """What all the calls of a session share. A rerun has no children and no budget."""

    session: Session
    setup: Setup
    commands: Commands
    children: "ChildManager | None"
    limits: Limits | None

    async def dispatch(self, call_id: str, asked: Dispatch) -> Report:
        from wakeline.runtime.children import workers

        if self.limits is None:
            raise ToolError("This session cannot have workers.")
        return await workers.dispatch(self.session, self.setup, self.limits, call_id, asked)


class CallContext:
    def __init__(
        self, reach: CallServices, files: Files, open_call: OpenCall, access: Access
    ) -> None:
        self._session = reach.session
        self._setup = reach.setup
        self._commands = reach.commands
        self._children = reach.children
        assert open_call.seq is not None
        self._seq = open_call.seq
        self._access = access
        self.call_id = open_call.call.id
        self.cwd = files.cwd
        self.files = files
        self.workers = reach
        self.read_only = LocalFiles()
        self.output: Clipper | None = None  # of the running command, in case it is cancelled

    @property
    def children(self) -> Children:
        if self._children is None:
            raise ToolError("This session cannot have children.")
        return self._children

    @property
    def runs(self) -> Runs:
        from wakeline.runtime.workflows.tools import WorkflowTools

        if self._children is None:
            raise ToolError("This session cannot have runs.")
        return WorkflowTools(self._session, self._setup, self._children)

    @property
    def output_schema(self) -> Any:
        task = self._session.state.turn.task
        return task.schema if task else None

    @property
    def memory(self) -> NoteStore:
        return NoteStore(self._setup.home, self._setup.project)

    @property
    def web(self) -> Guard:
        role, origin = self._setup.role, self._setup.origin
        inherited = [bound.network for bound in origin.bounds] if origin else []
        return Guard([role.permissions.network, *inherited])

    def provenance(self) -> Provenance:
        return self._session.state.provenance(self._session.header.cwd, f"dsh-v{FORMAT_VERSION}")

    def clipper(self) -> Clipper:
        return Clipper(output_folder(self._session) / f"{self._seq}-{new_id()[:8]}.txt")

    async def shell(self, command: str, output: Clipper, timeout: float) -> Exit:
        self.output = output
        return await self._commands.run(
            command, output, timeout=timeout, seq=self._seq, access=self._access
        )

    def hints(self, output: str) -> list[str]:
        return self._commands.hints(output, self._access)

    def record(self, data: Payload) -> None:
        self._session.append(data)

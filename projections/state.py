"""The standard sets of projections."""

from wakeline.events import jsontext
from wakeline.projections.activity import Activity
from wakeline.projections.allowance import Allowance
from wakeline.projections.approvals import Questions
from wakeline.projections.base import Fold
from wakeline.projections.commands import OpenCommands
from wakeline.projections.family import Endings, Family
from wakeline.projections.hooks import HookRuns
from wakeline.projections.inbox import Inbox
from wakeline.projections.instructions import Instructions, Provenance
from wakeline.projections.interruption import Interruption
from wakeline.projections.jobs import JobRecords
from wakeline.projections.known import KnownFiles
from wakeline.projections.loaded_tools import LoadedTools
from wakeline.projections.model import CurrentModel
from wakeline.projections.plan import Planning
from wakeline.projections.runs import Run, RunCalls
from wakeline.projections.snapshots import Snapshots
from wakeline.projections.status import Progress
from wakeline.projections.surface import Surface
from wakeline.projections.terms import CurrentTerms
from wakeline.projections.todos import Todos
from wakeline.projections.tokens import TokenCount
from wakeline.projections.turns import CurrentTurn
from wakeline.projections.usage import Spend


class Overview(Fold):
    """The projections that a summary needs. They keep no history, so any log fits in memory."""

    def __init__(self) -> None:
        super().__init__()
        self.progress = Progress()
        self.activity = Activity()
        self.spend = Spend()
        self.instructions = Instructions()
        self.approvals = Questions()
        self.terms = CurrentTerms()
        self.family = Family()
        self.run = Run()
        self.inbox = Inbox()
        self.jobs = JobRecords()
        self.include(self.progress, self.activity, self.spend, self.instructions)
        self.include(self.approvals, self.terms, self.family, self.run, self.inbox, self.jobs)

    @property
    def has_message_to_answer(self) -> bool:
        """After a failure or a pause, only a person's message starts a turn, except in a chat."""
        sources, terms = self.inbox.recent_sources, self.terms.latest
        is_woken = "user" in sources or bool(sources and terms and terms.flags.conversation)
        return self.inbox.has_mail and (is_woken or not self.progress.is_unfinished)

    def provenance(self, cwd: str | None, format_: str) -> Provenance:
        from wakeline.events.formats.registry import title_of

        known, terms = self.instructions, self.terms.latest
        loader = jsontext.as_object(known.identity or "") or {}
        runtime = title_of(str(loader.get("loader"))) or title_of(format_) or "dsh"
        root = terms.workspace if terms else loader.get("projectRoot")
        return Provenance(
            "wakeline" if terms else runtime,
            format_,
            cwd,
            root or "." if isinstance(root, str) else None,
            tuple(known.loaded.values()) if known.has_baseline else None,
        )


class State(Overview):
    """The projections that are needed to continue a session."""

    def __init__(self) -> None:
        super().__init__()
        self.model = CurrentModel()
        self.surface = Surface(self.model)
        self.tokens = TokenCount(self.surface, self.model)
        self.include(self.model, self.surface, self.tokens)
        self.turn = CurrentTurn()
        self.endings = Endings(self.turn)
        self.run_calls = RunCalls()
        self.allowance = Allowance(self.family, self.spend)
        self.include(self.turn, self.endings, self.run_calls, self.allowance)
        self.snapshots = Snapshots()
        self.known = KnownFiles()
        self.todos = Todos()
        self.loaded_tools = LoadedTools()
        self.plan = Planning()
        self.interruption = Interruption(self.inbox)
        self.include(self.snapshots, self.known, self.todos, self.loaded_tools)
        self.commands = OpenCommands(self.interruption)
        self.hooks = HookRuns()
        self.include(self.commands, self.plan, self.interruption, self.hooks)

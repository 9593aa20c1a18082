"""The questions that are open, and the answers that hold for the rest of the session."""

from typing import Any, ClassVar, Literal, Self

from msgspec import UNSET, Struct, UnsetType

from wakeline.events import jsontext
from wakeline.events import vocabulary as v

_COSMETIC = ("description", "timeout_sec")  # of `bash`; they do not change what runs

# A question is told by the rule that asked it, since a user's tool may have any name.
PLAN_RULE, QUESTION_RULE = "person:plan", "person:question"
Kind = Literal["plan", "question"]
_KINDS: dict[tuple[str, ...], Kind] = {(PLAN_RULE,): "plan", (QUESTION_RULE,): "question"}


def kind_of(asked: v.ApprovalAsked) -> Kind | None:
    """Return None for the approval of an ordinary call."""
    return _KINDS.get(asked.rules)


class Question(Struct, frozen=True):
    """An open question, as `inbox` lists it."""

    id: str
    session: str
    tool: str
    arguments: Any
    reason: str | None
    root: str  # the session to resume
    lineage: tuple[str, ...] = ()  # the names of the children from the root down to who asks
    kind: Kind | UnsetType = UNSET
    prefixes: tuple[str, ...] | UnsetType = UNSET  # that an answer may allow in the project

    @property
    def is_review(self) -> bool:
        """Whether a workflow's `human` node asks it, about the files that the run has changed."""
        arguments = self.arguments if isinstance(self.arguments, dict) else {}
        return self.tool == "human" and "review" in arguments

    @classmethod
    def of(cls, asked: v.ApprovalAsked, session: str, origin: v.Origin | None) -> Self:
        root, lineage = (origin.root, origin.lineage) if origin else (session, ())
        return cls(
            asked.id,
            session,
            asked.tool_name,
            _arguments(asked),
            asked.reason,
            root,
            lineage,
            kind_of(asked) or UNSET,
            asked.prefixes or UNSET,
        )


class Questions:
    READS: ClassVar[tuple[type[v.Payload], ...]] = (
        v.ApprovalAsked,
        v.ApprovalDecided,
        v.ToolResult,
        v.TurnEnd,
        v.EndSeed,
    )

    def __init__(self) -> None:
        self.open: dict[str, v.ApprovalAsked] = {}  # undecided, and their calls have no result
        self.answered: dict[str, str | None] = {}  # the call of each, until it has a result
        self.ever_asked: list[str] = []
        self._standing: list[v.ApprovalAsked] = []

    def apply(self, event: v.Event) -> None:
        data = event.data
        if isinstance(data, v.ToolResult):
            if self.open or self.answered:
                ended = data.message.tool_call_id
                self.open = {id_: q for id_, q in self.open.items() if q.call_id != ended}
                self.answered = {id_: call for id_, call in self.answered.items() if call != ended}
        elif isinstance(data, v.ApprovalAsked):
            if data.arguments is not None:  # dsh's questions can be answered only in dsh
                self.open[data.id] = data
                self.ever_asked.append(data.id)
        elif isinstance(data, v.ApprovalDecided):
            if asked := self.open.pop(data.id, None):
                self.answered[asked.id] = asked.call_id
            if asked and data.allowed and data.for_session and not kind_of(asked):
                self._standing.append(asked)
        elif isinstance(data, v.TurnEnd):
            self.open.clear()
            self.answered.clear()
        elif isinstance(data, v.EndSeed) and data.inherited:
            self.open.clear()
            self.answered.clear()
            self._standing.clear()

    def covering(self, asked: v.ApprovalAsked) -> str | None:
        """The id of an earlier question about the same call, which was allowed for the session."""
        for earlier in self._standing:
            if _subject(earlier) == _subject(asked) and set(asked.rules) <= set(earlier.rules):
                return earlier.id
        return None


def _subject(asked: v.ApprovalAsked) -> tuple[str, Any]:
    arguments = _arguments(asked)
    if asked.tool_name == "bash" and isinstance(arguments, dict):
        arguments = {name: value for name, value in arguments.items() if name not in _COSMETIC}
    return asked.tool_name, arguments


def _arguments(asked: v.ApprovalAsked) -> Any:
    try:
        return jsontext.decode(jsontext.encode(jsontext.decode(asked.arguments or "")))
    except ValueError:
        return asked.arguments

"""A document as a tree of sessions, with what each step cost and which call started each child."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property

from wakeline.events import vocabulary as v
from wakeline.projections.summary import Summary
from wakeline.replay.export.document import Document
from wakeline.replay.export.steps import FORK, Item, Step, Steps, ToolUse
from wakeline.replay.usage.charges import Charge


class Outline:
    """One session of a document. Its `summary` and `items` are masked."""

    def __init__(self, document: Document, found: Summary) -> None:
        self.summary = document.shown(found)
        steps = Steps(found, document.records(found))
        self.items: list[Item] = list(steps)
        self.agent = steps.agent
        self.children = [Outline(document, child) for child in document.children_of(found)]
        self.paid: dict[int, Charge] = {}  # by the identity of the step that it paid for
        self.other_charges: list[Charge] = []  # for summaries, failed attempts and the like
        self._id = found.id

    @classmethod
    def of(cls, document: Document) -> "Outline":
        root = cls(document, document.summaries[0])
        root._assign(document.charges())
        return root

    def walk(self) -> Iterator["Outline"]:
        yield self
        for child in self.children:
            yield from child.walk()

    @cached_property
    def inherited(self) -> int:
        """The number of items that a fork copied from its source."""
        ends = (n for n, i in enumerate(self.items, 1) if isinstance(i, v.Event) and i.data == FORK)
        return max(ends, default=0)

    @cached_property
    def own_steps(self) -> list[Step]:
        return [item for item in self.items[self.inherited :] if isinstance(item, Step)]

    def charges(self) -> list[Charge]:
        """Return the paid requests of this session and its descendants."""
        return [c for one in self.walk() for c in (*one.paid.values(), *one.other_charges)]

    def starter_of(self, child: "Outline") -> ToolUse | None:
        """Return the call that started a child.

        If no event names it, it is the first call whose result names the child, or else the only
        call that was running when the child began.
        """
        about = child.summary
        if named := self._named.get(about.id) or self._named.get(os.path.realpath(about.path)):
            return named
        uses = [use for step in self.own_steps for use in step.uses]
        began = round(about.created_at.timestamp() * 1000)
        spelt = about.id.removeprefix("agent-")  # Claude Code's results leave this out.
        later = (use for use in uses if use.result and (use.ended or 0) >= began)
        if naming := next((u for u in later if u.result and spelt in u.result.message.text), None):
            return naming
        running = [use for use in uses if use.started <= began <= (use.ended or began)]
        return running[0] if len(running) == 1 else None

    @cached_property
    def _named(self) -> dict[str, ToolUse | None]:
        """The call that the log gives for each child, by its id or a worker's transcript."""
        named: dict[str, ToolUse | None] = {}
        uses: dict[str, ToolUse] = {}
        latest: list[ToolUse] = []
        for item in self.items[self.inherited :]:
            if isinstance(item, Step):
                latest = item.uses
                uses |= {use.call.id: use for use in latest}
            elif isinstance(item, v.Event):
                match data := item.data:
                    case v.ChildStarted() | v.WorkerStarted():
                        named.setdefault(data.id, uses.get(data.call_id))
                    case v.SubagentCatalog():  # Claude Code names a child with its call's result.
                        ending = [use for use in latest if use.ended == item.time]
                        named.setdefault(data.child_id, ending[0] if len(ending) == 1 else None)
                    case v.WorkerEnded(transcript=str(path)) if "\0" not in path:
                        named[os.path.realpath(path)] = named.get(data.id)
        return named

    def _assign(self, charges: list[Charge]) -> None:
        """Give each charge to one step, or else to its session.

        A subagent's request may be charged to a copy in its parent's log, which has the same id.
        """
        members = {member._id: member for member in reversed(list(self.walk()))}
        steps: dict[tuple[object, ...], list[tuple[Outline, Step]]] = defaultdict(list)
        for member in self.walk():
            for step in member.own_steps:
                steps[member._id, step.message.id, step.time].append((member, step))
                steps[(step.message.id,)].append((member, step))
        alike = Counter(charge.request.id for charge in charges)
        for charge in charges:
            request = charge.request
            found = steps.get((charge.session, request.id, request.time))
            found = found or (steps.get((request.id,)) if alike[request.id] == 1 else None)
            free = ((member, step) for member, step in found or () if id(step) not in member.paid)
            for member, step in free:
                member.paid[id(step)] = charge
                break
            else:
                members.get(charge.session, self).other_charges.append(charge)

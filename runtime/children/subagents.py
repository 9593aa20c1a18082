"""The runtime's side of the subagent tools."""

import asyncio

from msgspec.structs import replace

from wakeline.events import vocabulary as v
from wakeline.events.errors import SessionBusy
from wakeline.events.mailbox import Mail
from wakeline.events.messages import new_id
from wakeline.projections.family import SUBAGENT, ChildRecord
from wakeline.runtime.children import reports
from wakeline.runtime.children.factory import first_events
from wakeline.runtime.children.manager import ChildManager
from wakeline.runtime.config.schema import Config
from wakeline.runtime.config.yamlfile import suggestion
from wakeline.runtime.session import mail
from wakeline.runtime.session.log import Session
from wakeline.tools.builtin.subagents import Delegation, Listed, Offered, Outcome
from wakeline.tools.contract import ToolError


class SubagentTools:
    def __init__(self, children: ChildManager, config: Config, parent: Session | None) -> None:
        self._children = children
        self._session = children.session
        self._family = children.session.state.family
        self._config = config
        self._parent = parent  # None for a root, and for a child that is resumed alone

    def templates(self) -> list[Offered]:
        return [Offered(t.id, t.name, t.description) for t in self._config.templates]

    async def delegate(self, call_id: str, asked: Delegation) -> Outcome:
        """A call that continues after a crash or a park finds the child that it started."""
        session, children = self._session, self._children
        started = session.position.calls[call_id].child
        child_id = started or f"session-{new_id()}"
        if started is None or session.store.log_of(child_id) is None:
            self._create(child_id, call_id, asked, is_logged=started is not None)
        if asked.run_in_background:
            text = f'subagent "{asked.name}" started. You will be told when it ends.'
            return Outcome(child_id, text)
        state = children.state_of(child_id)
        await children.tree.wait(
            session.header.id, lambda: bool(state.endings.all) or child_id not in children.working
        )
        if not state.endings.all:
            stopped = f'subagent "{asked.name}" was stopped before it finished.'
            raise ToolError(children.troubles.get(child_id, stopped))
        ending = state.endings.all[0]
        session.append(v.ChildReported(child_id, ending.turn))
        children.report(self._family.children[child_id], state)  # any later turns
        text = "\n".join(reports.report(asked.name, ending))
        if ending.reason.kind != "completed":
            raise ToolError(text)
        return Outcome(child_id, text)

    def listing(self) -> list[Listed]:
        return [
            Listed(name, child.template or "", self._status(child.id))
            for name, child in self._family.named.items()
            if child.kind == SUBAGENT
        ]

    async def message(self, name: str, text: str) -> None:
        child, message = self._named(name), reports.from_parent(self._session.header.id, text)
        if driver := self._children.driver_of(child.id):
            if not driver.task.done():
                driver.turn_due |= not driver.session.position.in_turn
                driver.session.enqueue(message)
                driver.session.commit()
                return
            await asyncio.wait([driver.task])  # its log is about to be closed
        self._check_room()
        try:
            self._children.drive(self._children.factory.reopen(child.id, message))
        except SessionBusy:  # a person has opened it
            if self._session.state.plan.active:
                raise ToolError(
                    "Not sent: another host has it, where plan mode may be off."
                ) from None
            await self._post(child.id, message)

    async def interrupt(self, name: str) -> bool:
        child_id = self._named(name).id
        was_working = child_id in self._children.working
        await self._children.stop([child_id])
        return was_working

    async def delete(self, name: str) -> None:
        await self.interrupt(name)
        child = self._named(name)
        self._children.report(child, self._children.state_of(child.id))
        self._session.append(v.ChildRemoved(child.id))

    async def ask_parent(self, question: str) -> None:
        """This never waits for the answer, since the parent may be waiting for this child."""
        origin = self._family.origin
        assert origin is not None
        message = reports.question(self._session.header.id, origin.lineage[-1], question)
        if self._parent is None:
            await self._post(origin.parent, message)
        else:
            self._parent.enqueue(message)
            self._parent.commit()

    def _create(self, child_id: str, call_id: str, asked: Delegation, is_logged: bool) -> None:
        factory, templates = self._children.factory, {t.id: t for t in self._config.templates}
        template = templates.get(asked.template)
        if template is None:
            hint = suggestion(asked.template, templates)
            raise ToolError(f"There is no template `{asked.template}`; {hint}")
        if not is_logged:
            if asked.name in self._family.named:
                raise ToolError(
                    f'A subagent named "{asked.name}" exists already. Choose another name, or '
                    "reach that one with message_subagent."
                )
            self._check_room()
        origin = replace(
            factory.origin(SUBAGENT, asked.name),
            template=template.id,
            persona=template.persona,
            allowed_tools=template.tool_filter.allow,
            denied_tools=template.tool_filter.deny,
            max_steps=template.max_steps,
            max_tokens=template.max_tokens,
            reasoning_effort=template.reasoning_effort,
        )
        model, background = f"{template.provider}/{template.model}", asked.run_in_background
        setup = factory.resolve(origin, factory.options_for(model, template.preset, None))
        record = v.ChildStarted(child_id, SUBAGENT, asked.name, template.id, call_id, background)
        brief = reports.brief(self._session.header.id, asked.prompt)
        self._children.start(record, setup, first_events(setup, brief))

    def _check_room(self) -> None:
        kinds = [self._family.children[child_id].kind for child_id in self._children.working]
        if kinds.count(SUBAGENT) >= (limit := self._config.max_active_subagents):
            raise ToolError(
                f"{limit} subagents are working already, which is the limit. Wait for one to end."
            )

    def _named(self, name: str) -> ChildRecord:
        if name not in self._family.named or self._family.named[name].kind != SUBAGENT:
            raise ToolError(f'You have no subagent named "{name}"; see list_subagents.')
        return self._family.named[name]

    def _status(self, child_id: str) -> str:
        if child_id in self._children.working:
            return "working"
        status = self._children.state_of(child_id).progress.status(locked=False)
        return "idle" if status in ("completed", "cancelled") else "ended"

    async def _post(self, session_id: str, message: v.UserMessage) -> None:
        path = self._session.store.log_of(session_id)
        if path is None:
            raise ToolError("That session's log is gone.")
        await mail.send(path, Mail(message=message))

"""Brings the surface and the request header up to date, at the start of each step.

Only what changed is logged, so that one request stays a prefix of the next and caches hold.
"""

import os
import time
from collections.abc import Iterator

from wakeline.events import vocabulary as v
from wakeline.events.messages import Message, Source, Text, new_id
from wakeline.projections.family import SUBAGENT
from wakeline.runtime.agent import preamble
from wakeline.runtime.agent.instructions import InstructionLoader
from wakeline.runtime.session.log import Session
from wakeline.runtime.setup.resolve import Setup
from wakeline.tools.system.shell.hosts import ANY_HOST


class PromptBuilder:
    def __init__(self, session: Session, setup: Setup) -> None:
        self.session = session
        self._setup = setup
        self.instructions = InstructionLoader(setup.home, setup.workspace, setup.cwd)
        self._last_settings: v.RequestSettings | None = None

    def prepare(self) -> None:
        session = self.session
        self._system_prompt()
        self.inform()
        if session.position.step == 1:
            self._deliver("next-turn")
        self._deliver("next-step")
        self._invite_reply()
        logged = session.state.activity.settings
        tools = self._setup.offered(session.state).values()
        settings = v.RequestSettings(
            self._setup.route, tuple(tool.schema for tool in tools) or None
        )
        if settings != self._last_settings and logged != settings:
            session.append(v.RequestHeader(settings, "change" if logged else "initial"))
        self._last_settings = (
            settings  # comparing with it is quick: the schemas are the same objects
        )

    def inform(self) -> None:
        """Tell the model what has changed around it, and what compaction took from it."""
        session, surface = self.session, self.session.state.surface
        if session.position.step == 1 or surface.latest("runtime-context") is None:
            self._circumstances()
        if surface.latest(preamble.SOURCE_KIND) is None:
            text = preamble.compose(self._setup)
            session.append(v.UserMessage.of(text, Source(preamble.SOURCE_KIND)))
        self.load_instructions()

    def load_instructions(self) -> None:
        if message := self.instructions.update(self.session.state.instructions):
            self.session.append(message)

    def _system_prompt(self) -> None:
        session, prompt = self.session, self._setup.role.system_prompt
        old = session.state.surface.system_seq
        if old is not None and session.state.surface.system == prompt:
            return
        message = Message(
            new_id(), "system", (Text(prompt),) if prompt else (), Source("system-prompt")
        )
        data = v.SystemMessage(*session.here, message)
        if old is None:
            session.append(data)
        else:
            session.append(data, replace=v.Replace(old, old), sources=(old,))

    def _circumstances(self) -> None:
        """What varies stays out of the system prompt, which all sessions can then share."""
        text = "\n".join(_facts(self._setup))
        last = self.session.state.surface.latest("runtime-context")
        if last is None or last.text != text:
            self.session.append(v.UserMessage.of(text, Source("runtime-context")))

    def _deliver(self, queue: v.Queue) -> None:
        session = self.session
        inbox, activity = session.state.inbox, session.state.activity
        # Logged before it leaves the queue, so that no cut between the two can lose a message.
        for message in inbox.waiting(queue):
            event = session.append(message)
            if activity.title is None and activity.first_prompt and message.source.kind == "user":
                session.append(v.Title(activity.first_prompt, (event.seq,), v.Cause("fallback")))
        if count := len(inbox.queues[queue]):
            session.append(v.InboxSpliced(queue, 0, (), count))

    def _invite_reply(self) -> None:
        """Providers refuse, or take as a prefill, a history that ends with the model's words."""
        if self.session.state.surface.messages[-1].role == "assistant":
            text = "Your last reply was cut short. Go on from where it stopped."
            self.session.append(v.UserMessage.of(text, Source("continue")))


def _facts(setup: Setup) -> Iterator[str]:
    if setup.origin and setup.origin.kind == SUBAGENT:
        yield (
            "You are working on a task another session delegated to you. "
            f'You are the subagent "{setup.origin.lineage[-1]}". Your last message is all that '
            "it will see of your work, so make that complete."
        )
    yield f"Working directory: {setup.cwd}"
    yield f"Workspace: {setup.workspace}"
    yield f"System: {os.uname().sysname}"
    yield f"Date: {time.strftime('%Y-%m-%d')}"
    if setup.config.test_command:
        yield f"Test command: {setup.config.test_command}"
    if setup.config.sandbox == "read-only":
        yield "The workspace is read-only."
    if setup.role.programs:
        yield f"Programs that you may run: {', '.join(setup.role.programs)}"
    if setup.bubblewrap:
        offline = ANY_HOST not in setup.role.permissions.network
        yield (
            "Commands are sandboxed: they can write nowhere outside the workspace and /tmp, which "
            f"is private to them{', and have no network unless they ask for it' * offline}."
        )

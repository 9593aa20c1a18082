"""Logs what the model must see next: the system prompt, instructions, queued messages and tools.

Only what changed is logged, so that one request stays a prefix of the next and caches hold.
"""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass

from wakeline.events import vocabulary as v
from wakeline.events.messages import Message, Source, Text, new_id
from wakeline.projections import hooks, jobs
from wakeline.projections.family import SUBAGENT
from wakeline.runtime.agent import file_notices, interruption, plan_notices, preamble, programs
from wakeline.runtime.agent.git_status import GitStatusNotice
from wakeline.runtime.agent.instructions import InstructionLoader
from wakeline.runtime.agent.skill_catalog import SkillCatalog
from wakeline.runtime.calls.toolset import Toolset
from wakeline.runtime.config.roles import Role
from wakeline.runtime.library.library import Library
from wakeline.runtime.policy.gate import GatePolicy
from wakeline.runtime.session.log import Session
from wakeline.runtime.workspace.checkout import GitStatus
from wakeline.runtime.workspace.commands import SandboxSettings, output_folder
from wakeline.runtime.workspace.location import Workspace
from wakeline.tools.builtin.asking import exit_plan_mode
from wakeline.tools.builtin.skill import SKILL
from wakeline.tools.system.hidden import HiddenPaths
from wakeline.tools.system.shell.hosts import ANY_HOST

_TOOL_INSTRUCTIONS = "tool-instructions"  # the kind of a message's source
_MOVED = (
    "The session has moved to the workspace above, and the absolute paths in earlier messages no "
    "longer exist. Your files and commits have the work of every finished call. What an "
    "interrupted call wrote may or may not be there, so check before you repeat one. These did not "
    "move: /tmp, ignored files that commands made, and changes to files over 32 MiB. Saved output "
    "is now in {output}."
)


@dataclass
class PromptBuilder:
    session: Session
    role: Role
    route: v.Route
    tools: Toolset
    workspace: Workspace
    sandbox: SandboxSettings
    test_command: str | None
    git_status: GitStatus | None = None
    gate_policy: GatePolicy | None = None
    library: Library | None = None

    def __post_init__(self) -> None:
        place = self.workspace
        hidden = HiddenPaths(self.sandbox.hidden_paths, place.roots)
        self.instructions = InstructionLoader(place.home, place.root, place.cwd, hidden)
        self._skills = SkillCatalog(self.session, self.library) if self.library else None
        if self.library:
            self.instructions.follow_imports(self.library.privacy, self.session.notify_once)
        self._git = GitStatusNotice(place, hidden, self.git_status)
        self._last_settings: v.RequestSettings | None = None
        self._has_told_facts = False

    async def before_step(self) -> None:
        """Find out what takes a process, so that `prepare` does not block."""
        await self.tools.update()
        await self._git.refresh(self.session.state.surface, self.session.position.step == 0)

    def prepare(self) -> None:
        session = self.session
        self._system_prompt()
        self.inform()
        if session.state.interruption.is_untold:
            self._tell_of_interruption()
        if session.position.step == 1:
            self._deliver("next-turn")
        self._deliver("next-step")
        if untold := session.state.hooks.untold:
            session.append(v.UserMessage.of("\n\n".join(untold), Source(hooks.SOURCE_KIND)))
        self._invite_reply()
        if self._skills:
            self._skills.update(self.tools.allowed().get(SKILL.name) is SKILL)
        logged = session.state.activity.settings
        tools = self.tools.offered(session.state).values()
        settings = v.RequestSettings(self.route, tuple(tool.schema for tool in tools) or None)
        # The first comparison is quick, since the schemas are the same objects as last time.
        if settings != self._last_settings and logged != settings:
            session.append(v.RequestHeader(settings, "change" if logged else "initial"))
        self._last_settings = settings

    def inform(self) -> None:
        """Tell the model what has changed around it, and what compaction took from it."""
        session, surface = self.session, self.session.state.surface
        # A session that was parked in the middle of a turn may have moved since.
        has_moved = session.state.terms.moved_to is not None and not self._has_told_facts
        if session.position.step == 1 or has_moved or surface.latest("runtime-context") is None:
            self._runtime_context()
            self._has_told_facts = True
        if surface.latest(preamble.SOURCE_KIND) is None:
            text = preamble.compose(
                self.workspace, self.test_command, "memory" in self.role.capabilities
            )
            session.append(v.UserMessage.of(text, Source(preamble.SOURCE_KIND)))
        if text := self.tools.instructions():
            told = surface.latest(_TOOL_INSTRUCTIONS)
            if told is None or told.text != text:
                session.append(v.UserMessage.of(text, Source(_TOOL_INSTRUCTIONS)))
        if status := self._git.take():
            session.append(status)
        self.load_instructions()
        for message in file_notices.due(session.state.snapshots, session.position.step == 1):
            session.append(message)
        for message in plan_notices.due(session.state, exit_plan_mode.name in self.tools.allowed()):
            session.append(message)
        if gone := session.state.jobs.gone:
            rows = (f"- {job.job_id}: {' '.join(job.label.split())[:200]}" for job in gone)
            text = "These jobs are no longer running. Start one again if you still need it:"
            source = Source(jobs.NOTICE_KIND, form="notice", summary=jobs.GONE)
            session.append(v.UserMessage.of("\n".join([text, *rows]), source))

    def load_instructions(self) -> None:
        if message := self.instructions.update(self.session.state.instructions):
            self.session.append(message)

    def _system_prompt(self) -> None:
        session, prompt = self.session, self.role.system_prompt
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

    def _runtime_context(self) -> None:
        """Facts that vary stay out of the system prompt, so that sessions share its cache."""
        text = "\n".join(self._facts())
        last = self.session.state.surface.latest("runtime-context")
        if last is None or last.text != text:
            self.session.append(v.UserMessage.of(text, Source("runtime-context")))

    def _tell_of_interruption(self) -> None:
        """A prompt that was interrupted before the model had read it comes before the notice."""
        state = self.session.state
        for message in state.inbox.waiting("next-turn"):
            if message.id in state.interruption.unread:
                self._show(message)
        self.session.append(interruption.notice(state))

    def _deliver(self, queue: v.Queue) -> None:
        session, inbox = self.session, self.session.state.inbox
        # Logged before it leaves the queue, so that no cut between the two can lose a message.
        for message in inbox.waiting(queue):
            self._show(message)
        if count := len(inbox.queues[queue]):
            session.append(v.InboxSpliced(queue, 0, (), count))

    def _show(self, message: v.UserMessage) -> None:
        session, activity = self.session, self.session.state.activity
        event = session.append(message)
        if activity.title is None and activity.first_prompt and message.source.kind == "user":
            session.append(v.Title(activity.first_prompt, (event.seq,), v.Cause("fallback")))

    def _invite_reply(self) -> None:
        """Providers refuse, or take as a prefill, a history that ends with the model's words."""
        if self.session.state.surface.messages[-1].role == "assistant":
            text = "Your last reply was cut short. Go on from where it stopped."
            self.session.append(v.UserMessage.of(text, Source("continue")))

    def _facts(self) -> Iterator[str]:
        origin, role = self.session.state.family.origin, self.role
        if origin and origin.kind == SUBAGENT:
            yield (
                "You are working on a task another session delegated to you. "
                f'You are the subagent "{origin.lineage[-1]}". Your last message is all that '
                "it will see of your work, so make that complete."
            )
        yield f"Working directory: {self.workspace.cwd}"
        yield f"Workspace: {self.workspace.root}"
        if self.workspace.in_worktree:
            yield "The workspace is a git worktree. Changes here are not in the user's checkout."
        if self.workspace.movable and self.session.state.terms.moved_to:
            yield _MOVED.format(output=output_folder(self.session))
        yield f"System: {os.uname().sysname}"
        yield f"Date: {time.strftime('%Y-%m-%d')}"
        if self.test_command:
            yield f"Test command: {self.test_command}"
        if self.session.state.terms.open_setup is not None:
            yield "The workspace's setup command was interrupted, so dependencies may be missing."
        if self.sandbox.mode == "read-only":
            yield "The workspace is read-only."
        if "bash" not in self.tools.allowed():
            return
        if self.gate_policy and (text := programs.describe(self.gate_policy)):
            yield text
        if self.sandbox.program:
            allowed = [
                role.permissions.network,
                *(b.network for b in (origin.bounds if origin else ())),
            ]
            is_online = all(ANY_HOST in hosts for hosts in allowed)
            places = "/tmp" if self.sandbox.mode == "read-only" else "the workspace and /tmp"
            network = "the network" if is_online else "no network unless they ask for it"
            yield (
                f"Commands are sandboxed: they can write only to {places}, and have {network}. "
                "That /tmp is this session's own. Your file tools see it too, but the user and "
                "other agents do not."
            )
            if self.sandbox.open_hosts and not is_online:
                yield (
                    "Without asking, commands reach these hosts through the proxy in $HTTP_PROXY "
                    f"and $HTTPS_PROXY, so do not set `network` for them: {self.sandbox.open_hosts}"
                )

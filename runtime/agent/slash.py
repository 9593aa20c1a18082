"""Expands a prompt that starts with `/name`. The prompt stays as typed, and the text follows it.

A command with shell lines takes a step of its own, in which it makes the calls in the model's
place. So they pass the gate, park and survive a kill as any call does. Before the next request,
the command's text, with their results in it, replaces the calls on the surface.
"""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from wakeline.events import attachments, jsontext
from wakeline.events import vocabulary as v
from wakeline.events.errors import WakelineError
from wakeline.events.messages import Block, Call, Image, Message, Source, Text, Usage, new_id
from wakeline.projections.commands import OpenCommand
from wakeline.projections.surface import COMMAND_TEXT, SKILL_TEXT
from wakeline.runtime.calls.context import CallServices
from wakeline.runtime.models.choice import OWN
from wakeline.tools.contract import ToolError
from wakeline.tools.slash import CommandSource, Expansion, ShellLine, SlashCommand


class CommandFailed(Exception):
    @property
    def reason(self) -> v.EndReason:
        return v.EndReason("error", v.Failure(str(self), "COMMAND_FAILED"))


def listed(sources: Sequence[CommandSource]) -> dict[str, SlashCommand]:
    """If two sources have a command of one name, the earlier source's is used."""
    found: dict[str, SlashCommand] = {}
    for source in sources:
        for command in source.commands():
            found.setdefault(command.name, command)
    return found


class CommandExpander(Struct, frozen=True):
    services: CallServices
    sources: Sequence[CommandSource]

    async def start(self) -> bool:
        """Expand the prompts of this step. Returns whether a command has made the step's calls."""
        known = self.services.session.state.commands
        for prompt_id, text in list(known.prompts.items()):
            name = text.split(maxsplit=1)[0][1:]
            if command := await self._find(name):
                await self._run(command, text[len(name) + 1 :], prompt_id)
        for one in list(known.open.values()):
            if calls := tuple(_calls(one.run)):
                self._announce(one.run, calls)
                return True
            self._finish(one)
        return False

    def finish(self) -> None:
        """Give the model the text of each command whose calls have ended."""
        for one in list(self.services.session.state.commands.open.values()):
            if one.seqs:
                self._finish(one)

    async def _find(self, name: str) -> SlashCommand | None:
        for source in self.sources:
            await source.wait_for_command(name)
            if command := listed([source]).get(name):
                return command
        return None

    async def _run(self, command: SlashCommand, args: str, prompt_id: str) -> None:
        """The text is logged with the command's start, since its file may change during a park."""
        session, id_ = self.services.session, new_id()
        start = (id_, command.name, v.Cause("user"), args or None, prompt_id)
        try:
            expansion = await command.expand(args.strip())
            images = [attachments.save(session.store, image, None) for image in expansion.images]
        except (WakelineError, ToolError) as error:
            failure = f"/{command.name} failed: {error}"
            session.append(v.CommandRun(*start))
            session.append(v.UserMessage.of(failure, Source("command-failed", summary=failure)))
            session.append(v.CommandDone(id_, "error", failure))
            raise CommandFailed(failure) from None
        images += await self._attach(expansion)
        parts = tuple(
            v.CommandPart(shell=part.command)
            if isinstance(part, ShellLine)
            else v.CommandPart(part)
            for part in expansion.parts
        )
        session.append(v.CommandRun(*start, parts, tuple(images), expansion.is_skill))

    async def _attach(self, expansion: Expansion) -> list[Image]:
        if not expansion.mentions:
            return []
        from wakeline.runtime.calls import mentions

        *files, with_images = await mentions.attach(expansion.mentions, self.services)
        for message in files:
            self.services.session.append(message)
        return with_images.images

    def _announce(self, run: v.CommandRun, calls: tuple[Call, ...]) -> None:
        session = self.services.session
        source = Source("model", provider=OWN, model="command", command_id=run.command_id)
        message = Message(new_id(), "assistant", calls, source)
        session.append(v.AssistantMessage(*session.here, message, (), Usage(0, 0, cost_usd=0)))

    def _finish(self, command: OpenCommand) -> None:
        session, run, seqs = self.services.session, command.run, command.seqs
        results = (command.results.get(call.id, "[its result is lost]") for call in _calls(run))
        text = "".join(next(results) if part.shell else part.text for part in run.parts)
        content: tuple[Block, ...] = (Text(text), *run.images) if text.strip() else run.images
        kind = SKILL_TEXT if run.is_skill else COMMAND_TEXT
        source = Source(kind, form="instructions", name=run.name, command_id=run.command_id)
        message, order = v.UserMessage(new_id(), "user", content, source), session.position.surface
        span = order.span(seqs[0], seqs[-1]) if seqs else None
        if span and list(order.seqs[span]) == seqs:
            session.append(message, replace=v.Replace(seqs[0], seqs[-1]), sources=tuple(seqs))
        else:  # It made no calls, or they have been compacted since.
            session.append(message)
        session.append(v.CommandDone(run.command_id, "success"))


def _calls(run: v.CommandRun) -> Iterator[Call]:
    for number, line in enumerate(filter(None, (part.shell for part in run.parts)), 1):
        arguments = jsontext.as_text({"command": line, "description": f"A line of /{run.name}"})
        yield Call(f"command_{run.command_id[:8]}_{number}", "bash", arguments)

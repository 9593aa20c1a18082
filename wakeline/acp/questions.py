"""Asks the person in the editor to approve a call or a plan, or to answer the model.

A permission request can only offer buttons. Whatever needs words is answered by the next prompt.
"""

from collections.abc import Awaitable, Callable, Sequence

from acp import RequestError, schema
from pydantic import ValidationError

from wakeline.acp import content
from wakeline.acp.content import CallContent
from wakeline.acp.view import SessionView
from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError
from wakeline.projections.approvals import Question
from wakeline.replay.export.text import gist
from wakeline.replay.labels import project_offer
from wakeline.runtime.calls import answers
from wakeline.runtime.calls.approvals import Answer, person
from wakeline.tools.builtin.asking import Item

CHANNEL = "editor"

Button = tuple[str, schema.PermissionOptionKind, str]  # its id, its kind and its words


class _Unanswered(Exception):
    """The question stays open, so the inbox can still answer it."""


class Questions:
    def __init__(
        self,
        view: SessionView,
        next_message: Callable[[], Awaitable[str]],
        cancel: Callable[[], Awaitable[None]],
    ) -> None:
        self._view, self._outbox = view, view.outbox
        self._next_message, self._cancel = next_message, cancel

    async def ask(self, asked: v.ApprovalAsked, preview: str) -> Answer | None:
        question = Question.of(asked, "", None)
        try:
            if items := answers.items_of(question):
                return await self._ask_items(asked, items)
            if (plan := answers.plan_of(question)) is not None:
                return await self._ask_about_plan(asked, plan)
            return await self._ask_about_call(asked, preview)
        except _Unanswered:
            return None

    async def _ask_about_call(self, asked: v.ApprovalAsked, preview: str) -> Answer:
        buttons: list[Button] = [
            ("allow", "allow_once", "Allow"),
            ("allow-session", "allow_always", "Allow always for this call in this session"),
        ]
        if asked.prefixes:
            offer = f"Allow {project_offer(asked.prefixes)}"
            buttons.append(("allow-project", "allow_always", offer))
        buttons += [
            ("deny", "reject_once", "Deny"),
            ("explain", "reject_once", "Deny, and say why"),
        ]
        shown = [
            content.verbatim(f"{asked.tool_name} needs approval ({asked.reason})"),
            content.verbatim(preview, "diff" if preview.startswith("@@") else ""),
        ]
        return await self._answer_for(await self._choose(asked, shown, buttons))

    async def _ask_about_plan(self, asked: v.ApprovalAsked, plan: str) -> Answer:
        buttons: list[Button] = [
            ("allow", "allow_once", "Yes, carry it out"),
            ("deny", "reject_once", "No, keep planning"),
            ("explain", "reject_once", "No, and say what should change"),
        ]
        # Nobody should approve text unseen, and rendered Markdown can hide some.
        shown = [content.verbatim(plan, "markdown")]
        return await self._answer_for(await self._choose(asked, shown, buttons))

    async def _answer_for(self, button: str) -> Answer:
        note = (
            await self._read("Your next message goes to the model with the denial.")
            if button == "explain"
            else None
        )
        return Answer(
            button.startswith("allow"),
            person(CHANNEL),
            note,
            for_session=button == "allow-session",
            for_project=button == "allow-project",
        )

    async def _ask_items(self, asked: v.ApprovalAsked, items: Sequence[Item]) -> Answer:
        choices = tuple([await self._ask_item(asked, item) for item in items])
        if not any(choice.selected or choice.custom for choice in choices):
            return Answer(False, person(CHANNEL))
        return Answer(True, person(CHANNEL), answers=choices)

    async def _ask_item(self, asked: v.ApprovalAsked, item: Item) -> v.Choice:
        words = "\n".join(answers.spelt_out(item))
        if item.options and not item.multi_select:
            labels = {f"option-{n}": label for n, label in enumerate(item.labels, 1)}
            buttons: list[Button] = [(id_, "allow_once", label) for id_, label in labels.items()]
            buttons += [
                ("skip", "reject_once", "Skip"),
                ("own", "reject_once", "Answer in my own words"),
            ]
            button = await self._choose(asked, [content.verbatim(words)], buttons, item.question)
            if button != "own":
                return v.Choice(item.id, (labels[button],) if button in labels else ())
        numbers = "numbers such as 1,2, " if item.multi_select else "a number, "
        request = (
            f"{words}\n\nReply with {numbers if item.options else ''}your own words, or - to skip."
        )
        while True:
            try:
                return answers.read_choice(item, await self._read(request))
            except UsageError as error:
                request = str(error)

    async def _read(self, request: str) -> str:
        self._outbox.put(schema.AgentMessageChunk(content=content.text(f"\n\n{request}\n")))
        return await self._next_message()

    async def _choose(
        self,
        asked: v.ApprovalAsked,
        shown: list[CallContent],
        buttons: Sequence[Button],
        title: str | None = None,
    ) -> str:
        """Return the id of the button that the person chose."""
        call = self._view.call_of(asked.id)
        about = schema.ToolCallUpdate(
            tool_call_id=call.id if call else asked.id,
            title=gist(title or (call.title if call else asked.tool_name), 200),
            kind=call.kind if call else "other",
            status="pending",
            content=shown,
            raw_input=call.arguments if call else asked.arguments,
        )
        options = [
            schema.PermissionOption(option_id=id_, kind=kind, name=gist(name, 200))
            for id_, kind, name in buttons
        ]
        await self._outbox.flush()
        try:
            response = await self._outbox.editor.client.request_permission(
                self._outbox.session_id, about, options
            )
        except (RequestError, ValidationError, ConnectionError) as error:
            self._outbox.notice(f"the editor could not ask you: {gist(str(error))}")
            raise _Unanswered from None
        if not isinstance(outcome := response.outcome, schema.AllowedOutcome):
            await self._cancel()
            raise _Unanswered
        if outcome.option_id not in (option.option_id for option in options):
            self._outbox.notice(
                f"the editor chose {gist(outcome.option_id)!r}, which was not offered"
            )
            raise _Unanswered
        return outcome.option_id

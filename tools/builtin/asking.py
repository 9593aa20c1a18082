"""The tools that wait for the user: `ask_user_question` and `exit_plan_mode`, as dsh has them.

Each call is a question in the inbox. The tool runs only once a person has said yes to it.
"""

from typing import Annotated, Protocol

from msgspec import Meta, Struct

from wakeline.events import jsontext
from wakeline.events.vocabulary import Choice
from wakeline.projections.approvals import PLAN_RULE, QUESTION_RULE
from wakeline.tools.contract import AnyTool, Arguments, Context, Needs, define

QUESTIONING, PLANNING = "questioning", "planning"
GROUPS = (QUESTIONING, PLANNING)

_MOST = 10  # questions in a call, and options in a question

Words = Annotated[str, Meta(min_length=1)]


class Option(Arguments, frozen=True):
    label: Words
    description: Annotated[str | None, Meta(description="What choosing it means.")] = None


class Item(Arguments, frozen=True):
    id: Annotated[Words, Meta(description="Names the answer in the result.")]
    question: Words
    header: Annotated[str | None, Meta(description="The topic, in a word or two.")] = None
    options: Annotated[list[Option], Meta(max_length=_MOST)] | None = None
    multi_select: bool | None = None

    def __post_init__(self) -> None:
        if len(set(self.labels)) < len(self.labels):
            raise ValueError("two options have the same label")

    @property
    def labels(self) -> list[str]:
        return [option.label for option in self.options or ()]


class Questionnaire(Arguments, frozen=True):
    questions: Annotated[list[Item], Meta(min_length=1, max_length=_MOST)]

    def __post_init__(self) -> None:
        if len({item.id for item in self.questions}) < len(self.questions):
            raise ValueError("two questions have the same id")


class Answers(Struct, frozen=True, omit_defaults=True):
    answers: list[Choice]
    note: str | None = None  # Only wakeline has this, and only if the person gave one.


@define(
    "Ask the user, and wait for the answers. Use it for a decision or a fact that only they can "
    "give, and not for what you can look up or for leave to go on. Put the option that you "
    "recommend first. They can always answer in their own words, so add no option for that.",
    lambda answers: jsontext.encode(answers).decode(),
    effect="workspace",
    group=QUESTIONING,
    needs=lambda *_: Needs(person="the model has a question", person_rule=QUESTION_RULE),
)
async def ask_user_question(args: Questionnaire, context: Context) -> Answers:
    given = {choice.id: choice for choice in context.approval.answers}
    choices = [given.get(item.id, Choice(item.id, ())) for item in args.questions]
    return Answers(choices, context.approval.note)


class Proposal(Arguments, frozen=True):
    plan: Annotated[Words, Meta(description="The whole plan, in Markdown, under a # heading.")]


class PlanSwitch(Protocol):
    async def switch(self, active: bool) -> None: ...


@define(
    "Only in plan mode: show the user your finished plan, and wait for their decision. If they "
    "approve it, plan mode ends and you carry it out. If not, you get their feedback.",
    effect="workspace",
    group=PLANNING,
    needs=lambda *_: Needs(person="the plan needs approval", person_rule=PLAN_RULE),
    preview=lambda args, _: args.plan,
)
async def exit_plan_mode(_: Proposal, context: Context) -> str:
    await context.service(PlanSwitch).switch(False)
    note = f" They said: {context.approval.note}" if context.approval.note else ""
    return f"The user approved the plan, and plan mode has ended. Carry it out now.{note}"


TOOLS: tuple[AnyTool, ...] = (ask_user_question, exit_plan_mode)

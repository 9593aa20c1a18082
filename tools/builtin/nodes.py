"""The tools that a workflow's nodes end with: `finish` in a task, and `human` in a run."""

import asyncio
from typing import Any

from msgspec.structs import replace

from wakeline.tools import output_schema
from wakeline.tools.contract import Arguments, Context, Needs, Tool, ToolError

FINISHING, ASKING_A_PERSON = "finishing", "asking a person"


_OUTPUT = {"description": "Your report; or, if you were given a schema, a value that fits it."}
_MESSAGE = {"type": "string", "description": "Only if you were asked for one."}


async def _finish(given: Any, context: Context) -> str:
    message = None
    match given:
        # Without `output`, the arguments are the output, and a schema may want that key there.
        case {"commit_message": str(text), **rest} if rest:
            message = text.strip() or None
            given = given if context.output_schema and "output" not in rest else rest
    # Checking can take seconds, and the session's other work must not wait for it.
    judged = await asyncio.to_thread(output_schema.judge, given, context.output_schema)
    judged = replace(judged, commit_message=message)
    context.record(judged)
    if judged.errors:
        raise ToolError("\n".join(["The output does not fit the schema:", *judged.errors]))
    return "Finished."


FINISH: Tool[Any, str] = Tool(
    "finish",
    "End your task, and hand over its output. Call it last.",
    {
        "type": "object",
        "properties": {"output": _OUTPUT, "commit_message": _MESSAGE},
        "required": ["output"],
    },
    str,
    _finish,
    str,
    effect="workspace",
    group=FINISHING,
)


class Question(Arguments, frozen=True):
    question: str
    context: str = ""
    review: str | None = None  # the name of the file beside the log that has the diff
    digest: str | None = None  # of the changeset in that diff
    can_revise: bool = False  # A denial with a note sends the work back to a task.


async def _approved(_: Question, __: Context) -> str:
    return "Approved."


HUMAN = Tool(
    "human",
    "Wait for a person's yes or no.",
    Question,
    str,
    _approved,
    str,
    group=ASKING_A_PERSON,
    needs=lambda asked, _: Needs(person=asked.question),
    preview=lambda asked, _: f"{asked.context}\n{asked.question}".strip(),
)

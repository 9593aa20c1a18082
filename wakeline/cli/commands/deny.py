"""`wakeline deny`"""

from typing import Annotated

from typer import Option

from wakeline.cli import options


def deny(
    question: options.QuestionRef,
    note: Annotated[
        str | None, Option(metavar="TEXT", help="Tell the model why, or what it should change.")
    ] = None,
    resume: options.ThenResume = False,
    trust: options.Trust = False,
    root: options.Root = None,
    json: options.Json = False,
) -> int:
    """Reject a tool call, a plan, a review or a question."""
    from wakeline.cli import mailbox
    from wakeline.runtime.calls.approvals import Answer, person

    answer = Answer(False, person("cli"), note)
    return mailbox.answer(root, question, answer, resume=resume, trust=trust, as_json=json)

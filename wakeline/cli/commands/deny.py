"""`wakeline deny`"""

from typing import Annotated

from typer import Option

from wakeline.cli import options


def deny(
    question: options.QuestionRef,
    note: Annotated[
        str | None, Option(metavar="TEXT", help="Why, or what should change. The model is told.")
    ] = None,
    resume: options.ThenResume = False,
    trust: options.Trust = False,
    root: options.Root = None,
    json: options.Json = False,
) -> int:
    """Refuse a call, a plan or a run's changes, or decline to answer."""
    from wakeline.cli import mailbox
    from wakeline.runtime.calls.approvals import Answer, person

    answer = Answer(False, person("cli"), note)
    return mailbox.answer(root, question, answer, resume=resume, trust=trust, as_json=json)

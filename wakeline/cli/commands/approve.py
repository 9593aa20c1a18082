"""`wakeline approve`"""

from typing import Annotated

from typer import Option

from wakeline.cli import options


def approve(
    question: options.QuestionRef,
    note: Annotated[str | None, Option(metavar="TEXT", help="Why; logged with the answer.")] = None,
    always: Annotated[
        bool, Option("--always", help="Also allow the same call for the rest of the session.")
    ] = False,
    resume: options.ThenResume = False,
    trust: options.Trust = False,
    root: options.Root = None,
    json: options.Json = False,
) -> int:
    """Let a call run."""
    from wakeline.cli import mailbox
    from wakeline.runtime.calls.approvals import Answer, person

    answer = Answer(True, person("cli"), note, always)
    return mailbox.answer(root, question, answer, resume=resume, trust=trust, as_json=json)

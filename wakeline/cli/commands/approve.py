"""`wakeline approve`"""

from typing import Annotated

from typer import Option

from wakeline.cli import options


def approve(
    question: options.QuestionRef,
    note: Annotated[
        str | None, Option(metavar="TEXT", help="Log this note with the answer.")
    ] = None,
    always: Annotated[
        bool, Option("--always", help="Also allow the same call for the rest of the session.")
    ] = False,
    for_project: Annotated[
        bool,
        Option(
            "--for-project",
            help="Also allow commands with the same prefix in this project from now on.",
        ),
    ] = False,
    answers: Annotated[
        list[str] | None,
        Option(
            "--answer",
            metavar="TEXT",
            help="Answer with option numbers such as 1,3, with your own words, or with - to "
            "skip. Repeat it for each of the model's questions, in order.",
        ),
    ] = None,
    resume: options.ThenResume = False,
    trust: options.Trust = False,
    root: options.Root = None,
    json: options.Json = False,
) -> int:
    """Approve a tool call or a plan, or answer a question."""
    from wakeline.cli import mailbox
    from wakeline.runtime.calls.approvals import Answer, person

    answer = Answer(True, person("cli"), note, always, for_project)
    return mailbox.answer(
        root, question, answer, answers or (), resume=resume, trust=trust, as_json=json
    )

"""The commands that reach a session from outside, whether or not it has a live host."""

from typing import Annotated

from typer import Argument, Option

from wakeline.cli import options, terminal

QuestionRef = Annotated[
    str, Argument(metavar="ID", help="A question's id, or a unique part of it.")
]
Note = Annotated[str | None, Option(metavar="TEXT", help="Why; logged with the answer.")]
Resume = Annotated[
    bool, Option("--resume", help="Then go on with the session here, if it is parked.")
]


def inbox(root: options.Root = None, json: options.Json = False) -> int:
    """List the questions that wait for an answer."""
    from wakeline.cli.views.sessions import describe_question
    from wakeline.events.store import Store
    from wakeline.projections import catalog

    found = catalog.summaries(Store.given(root))
    nested = {child.id for summary in found for child in summary.children}  # shown at their root
    waiting = [summary for summary in found if summary.questions and summary.id not in nested]
    if json:
        terminal.print_json([question for summary in waiting for question in summary.questions])
        return 0
    for summary in waiting:
        terminal.out(f"{summary.title or 'untitled'} · {summary.cwd} · {summary.id}", "dim")
        for question in summary.questions:
            terminal.out(describe_question(question))
    terminal.note(
        "answer with: wakeline approve ID, or deny ID" if waiting else "nothing waits", "dim"
    )
    return 0


def approve(
    question: QuestionRef,
    note: Note = None,
    always: Annotated[
        bool, Option("--always", help="Also allow the same call for the rest of the session.")
    ] = False,
    resume: Resume = False,
    trust: options.Trust = False,
    root: options.Root = None,
    json: options.Json = False,
) -> int:
    """Let a call run."""
    from wakeline.cli import mailing
    from wakeline.runtime.calls.approvals import Answer, person

    answer = Answer(True, person("cli"), note, always)
    return mailing.answer(root, question, answer, resume=resume, trust=trust, as_json=json)


def deny(
    question: QuestionRef,
    note: Annotated[str | None, Option(metavar="TEXT", help="Why; the model is told.")] = None,
    resume: Resume = False,
    trust: options.Trust = False,
    root: options.Root = None,
    json: options.Json = False,
) -> int:
    """Refuse a call."""
    from wakeline.cli import mailing
    from wakeline.runtime.calls.approvals import Answer, person

    answer = Answer(False, person("cli"), note)
    return mailing.answer(root, question, answer, resume=resume, trust=trust, as_json=json)


def message(
    session: options.SessionRef,
    text: Annotated[str, Argument(metavar="TEXT", help="What to say, or - for standard input.")],
    root: options.Root = None,
    json: options.Json = False,
) -> int:
    """Tell a session something. The model reads it at its next step."""
    from wakeline.cli import mailing

    return mailing.message(root, session, text, json)


def steer(
    run: Annotated[str, Argument(metavar="RUN", help="An id, a unique part of one, or `last`.")],
    note: Annotated[str, Argument(metavar="NOTE", help="What to say, or - for standard input.")],
    root: options.Root = None,
    json: options.Json = False,
) -> int:
    """Interrupt the task that is at work in a run, with a note."""
    from wakeline.cli import mailing

    return mailing.steer(root, run, note, json)


def cancel(
    session: options.SessionRef, root: options.Root = None, json: options.Json = False
) -> int:
    """Stop a session that is running or waiting. It can be resumed."""
    from wakeline.cli import mailing

    return mailing.cancel(root, session, json)

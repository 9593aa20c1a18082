"""`wakeline inbox`"""

from wakeline.cli import options, terminal


def inbox(root: options.Root = None, json: options.Json = False) -> int:
    """List the questions that wait for an answer."""
    from wakeline.cli.views.sessions import describe_question, how_to_answer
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
            if question.kind:
                terminal.out(f"    {how_to_answer(question)}", "dim")
    terminal.note(
        "answer with: wakeline approve ID, or deny ID" if waiting else "nothing waits", "dim"
    )
    return 0

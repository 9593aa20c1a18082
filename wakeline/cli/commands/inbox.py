"""`wakeline inbox`"""

from wakeline.cli import options, terminal


def inbox(root: options.Root = None, json: options.Json = False) -> int:
    """List the questions that wait for an answer."""
    from msgspec import to_builtins

    from wakeline.cli.views.sessions import how_to_answer, question_lines, review_in
    from wakeline.events.store import Store
    from wakeline.projections import catalog

    found = catalog.summaries(Store.given(root))
    nested = {child.id for summary in found for child in summary.children}  # shown at their root
    waiting = [summary for summary in found if summary.questions and summary.id not in nested]
    if json:
        asked = [(one, review_in(one, summary)) for summary in waiting for one in summary.questions]
        terminal.print_json(
            [to_builtins(one) | {"review": review} if review else one for one, review in asked]
        )
        return 0
    for summary in waiting:
        terminal.out(f"{summary.title or 'untitled'} · {summary.cwd} · {summary.id}", "dim")
        for question in summary.questions:
            terminal.out_lines(question_lines(question, summary))
            if question.kind or question.is_review:
                terminal.out(f"    {how_to_answer(question)}".replace("\n", "\n    "), "dim")
    terminal.note(
        "answer with: wakeline approve ID, or deny ID" if waiting else "nothing waits", "dim"
    )
    return 0

"""`wakeline inbox`"""

from wakeline.cli import options, terminal


def inbox(root: options.Root = None, json: options.Json = False) -> int:
    """List the approvals and questions that wait for you."""
    from msgspec import to_builtins

    from wakeline.cli.databases import root_flag
    from wakeline.cli.views.sessions import how_to_answer, question_lines, review_in
    from wakeline.events.storage import remote_of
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
    flag = root_flag(root) if root else ""
    if fleet := root if root and remote_of(root) else None:
        from wakeline.cli import fleet_sessions

        waiting = [fleet_sessions.summary_of(fleet, summary.id, summary) for summary in waiting]
    has_own_hint = []
    for summary in waiting:
        place = summary.repository if fleet and summary.repository else summary.cwd
        terminal.out(f"{summary.title or 'untitled'} · {place} · {summary.id}", "dim")
        for question in summary.questions:
            terminal.out_lines(question_lines(question, summary))
            has_own_hint.append(bool(question.kind or question.is_review))
            if flag is not None and has_own_hint[-1]:
                hint = how_to_answer(question, flag or " --resume")
                terminal.out(f"    {hint}".replace("\n", "\n    "), "dim")
    if not waiting:
        terminal.note("no questions are waiting for an answer", "dim")
    elif flag is None:
        terminal.note("`approve` and `deny` take an ID, and the same --root", "dim")
    elif not all(has_own_hint):
        verb = "answer the others" if any(has_own_hint) else "answer"
        terminal.note(f"{verb} with: wakeline approve ID{flag}, or deny ID{flag}", "dim")
    return 0

"""Prints the results of `rerun` and `diff`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from wakeline.cli import terminal
from wakeline.cli.terminal import Line, one_line
from wakeline.cli.views.sessions import report_damage, short_id
from wakeline.events import jsontext
from wakeline.projections.summary import Summary
from wakeline.replay.diff import Comparison
from wakeline.replay.labels import count, tree_cost

if TYPE_CHECKING:
    from wakeline.replay.rerun.run import Outcome


def rerun(outcome: "Outcome", as_json: bool) -> int:
    found = outcome.divergence
    if as_json:
        terminal.print_json(outcome)
    elif found:
        head = f"step {found.step} (seq {found.seq}) differs in {one_line(found.what, 200)}"
        head = f"in the child {found.child}, {head}" if found.child else head
        terminal.out_lines([(head, "bold"), *_diff("recorded", "today", found.diff)])
    else:
        terminal.out(f"no difference in {count(outcome.steps, 'step')}")
    return int(found is not None)


def sessions(comparison: Comparison, as_json: bool) -> int:
    a, b = comparison.a, comparison.b
    if as_json:
        terminal.print_json(comparison)
    elif a.format and b.format:
        terminal.out_lines([*_divergence(comparison), ("", None), *_table(a, b)])
    return report_damage([a, b]) or int(not comparison.same)


def _diff(old: str, new: str, diff: str) -> Iterator[Line]:
    for row in (f"--- {old}", f"+++ {new}", *diff.split("\n")):
        yield row, terminal.diff_style(row)


def _divergence(comparison: Comparison) -> Iterator[Line]:
    parting = comparison.parting
    if parting is None:
        yield "the same prompts, replies and results", "bold"
        return
    yield f"they part after {count(parting.shared, 'message')}", "bold"
    sides = ((comparison.a, parting.a_seq), (comparison.b, parting.b_seq))
    old, new = (
        f"{short_id(s.id)}, {'at its end' if seq is None else f'seq {seq}'}" for s, seq in sides
    )
    yield from _diff(old, new, parting.diff)


def _table(a: Summary, b: Summary) -> Iterator[Line]:
    tools = sorted(a.tools.keys() | b.tools.keys())
    first, second = _facts(a, tools), _facts(b, tools)
    width = max(map(len, first.values()))
    for name in first:
        differs = first[name] != second[name] and name
        row = f"{name:20}{first[name]:{width}}  {second[name]}"
        yield (f"* {row}", None) if differs else (f"  {row}", "dim")


def _facts(s: Summary, tools: list[str]) -> dict[str, str]:
    usage = s.usage
    facts = {
        "": short_id(s.id),
        "status": s.status,
        "model": s.model or "",
        "turns, steps": f"{s.turns}, {s.steps}",
        "tokens in": f"{usage.input + usage.cache_read + usage.cache_write:,}",
        "tokens out": f"{usage.output:,}",
        "cost": tree_cost(s, "unknown"),
        "files changed": ", ".join(s.files_changed),
        "answer": jsontext.as_text(s.answer or ""),
    }
    for name in tools:
        use = s.tools.get(name)
        failed = f" ({use.errors} failed)" if use and use.errors else ""
        facts[f"tool {one_line(name, 14)}"] = f"{use.calls if use else 0}{failed}"
    return {name: one_line(text, 44) for name, text in facts.items()}

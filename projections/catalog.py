"""The summaries of stored logs, with parents and children joined up."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import msgspec
from msgspec.structs import replace

from wakeline.events import store as stores
from wakeline.events.errors import WakelineError
from wakeline.events.formats.dsh_templates import Links, linked_children, template_links
from wakeline.events.frames import Damage
from wakeline.events.lock import is_locked
from wakeline.events.logstat import is_in_database
from wakeline.events.reader import NO_SESSION, Reader, header_of, is_foreign
from wakeline.events.store import Store
from wakeline.events.vocabulary import Event
from wakeline.projections.approvals import Question
from wakeline.projections.base import Fold
from wakeline.projections.cache import Cache, Entry, Stamp, stamp_of
from wakeline.projections.instructions import Provenance
from wakeline.projections.state import Overview, State
from wakeline.projections.status import Status
from wakeline.projections.summary import Summary, summarize
from wakeline.projections.tree import Facts, Tree, build, has_work

MAX_DAMAGE = 100  # places that are named, for one log
_PRESUMED_AT_WORK = 600  # seconds after its last event


def fold_log(reader: Reader, fold: Fold) -> list[Damage]:
    damage: list[Damage] = []
    apply = fold.apply
    for record in reader:
        if type(record) is Event:
            apply(record)
        elif len(damage) < MAX_DAMAGE:
            assert isinstance(record, Damage)
            damage.append(record)
    return damage


def state_of(store: Store, session_id: str) -> State | None:
    """The full state of a stored session, or None if its log is gone."""
    path = store.log_of(session_id)
    if path is None:
        return None
    fold_log(Reader(path), state := State())
    return state


def tree_of(path: Path, reader_of: Callable[[Path], Reader] = Reader) -> Tree:
    """One session and its descendants, without reading the rest of the store."""
    store = Store.around(path)
    links = template_links(store.root)

    def children_of(parent: Summary) -> Iterator[Tree]:
        ids = [child.id for child in parent.children] + linked_children(links, parent.id)
        logs = [log for log in map(store.log_of, ids) if log]
        if parent.tool_calls or is_foreign(parent.format):  # Claude Code starts some unasked.
            logs += children_by_header(Path(parent.path), parent.id)
        return (leaf_of(read_entry(log, reader_of), links) for log in dict.fromkeys(logs))

    return build(leaf_of(read_entry(path, reader_of), links), children_of)


def summary_of(path: Path) -> Summary:
    return tree_of(path).summary


def session_has_work(store: Store, session_id: str, *, as_child: bool = False) -> bool:
    """See `tree.has_work`. A session whose log is gone has none."""
    log = store.log_of(session_id)
    return log is not None and has_work(tree_of(log), as_child=as_child)


def is_open(path: Path) -> bool:
    """Whether it has a turn that has not ended."""
    return read_entry(path).is_open


def summaries(store: Store, home: Path | None = None) -> list[Summary]:
    """Every session of a store, the newest first."""
    return [tree.summary for tree in joined(_listed(store, home))]


def summaries_in(several: Sequence[Store]) -> list[Summary]:
    """A session that was imported is listed once: the copy, unless the original has gone on."""
    first, *others = (_listed(store, None) for store in several)
    known = {leaf.summary.id: place for place, leaf in enumerate(first)}
    for leaf in chain.from_iterable(others):
        place = known.get(leaf.summary.id)
        if place is None:
            first.append(leaf)
        elif _length(leaf.summary) > _length(first[place].summary):
            first[place] = leaf
    return [tree.summary for tree in joined(first)]


def served(store: Store) -> list[Summary]:
    """The sessions that `serve` has hosted."""
    return [entry.summary for entry in entries(store).values() if entry.facts.is_served]


def was_asked(store: Store, question_id: str) -> bool:
    return any(question_id in entry.questions for entry in entries(store).values())


def open_questions(store: Store) -> list[tuple[Path, Question]]:
    """Each with the log that holds it."""
    found = (leaf.summary for leaf in _listed(store, None))
    return [(Path(summary.path), question) for summary in found for question in summary.questions]


def _length(summary: Summary) -> tuple[int, int]:
    return summary.turns, summary.steps


def _listed(store: Store, home: Path | None) -> list[Tree]:
    links = template_links(store.root)
    return [leaf_of(entry, links) for entry in entries(store, home).values()]


def entries(store: Store, home: Path | None = None) -> dict[str, Entry]:
    """What each log of a store says, by its path. Only those that have changed are read."""
    cache = Cache(home or stores.home(), store.root)
    stamps = {log: stamp_of(log) for log in store.names()}
    known = cache.entries
    changed = {log: s for log, s in stamps.items() if log not in known or known[log].stamp != s}
    read = _read_entries(changed) if changed else {}
    found = {log: read.get(log) or known[log] for log in stamps}
    cache.save({log: entry for log, entry in found.items() if entry.summary.format})
    return {log: entry for log, entry in found.items() if is_session(entry)}


def _read_entries(logs: dict[str, Stamp | None]) -> dict[str, Entry]:
    from wakeline.projections.parallel import spread

    sizes = [stamp[1] if stamp else 0 for stamp in logs.values()]
    return dict(spread(_read_quickly, list(logs), sizes))


def _read_quickly(log: str) -> Iterator[Entry]:
    entry = read_entry(Path(log), partial(Reader, purpose="summary"))
    try:
        msgspec.json.encode(entry)
    except UnicodeEncodeError:  # The ordinary reader replaces lone surrogates.
        entry = read_entry(Path(log))
    yield entry


def is_session(entry: Entry) -> bool:
    return not any(part.code == NO_SESSION for part in entry.summary.damage)


def children_by_header(path: Path, session_id: str) -> Iterator[Path]:
    """Before v3, only a subagent's header ties it to its parent. Its folder is a sibling."""
    if is_in_database(path):
        from wakeline.events import databases

        yield from databases.children_of(path)
        return
    if stores.is_rollout(path.name):
        from wakeline.events.formats.codex import files

        yield from files.subagents(path, session_id)
        return
    if stores.version_in(path.name) is None:
        from wakeline.events.formats import registry

        yield from registry.children_of(path, session_id)
        yield from sorted(path.with_suffix("").glob("subagents/**/agent-*.jsonl"))  # Claude's
        if not path.name.startswith("agent-"):  # Its older versions keep them beside the parent.
            beside = sorted(path.parent.glob("agent-*.jsonl"))
            yield from (log for log in beside if _parent_of(log) == session_id)
        return
    for folder in sorted(path.parent.parent.glob("*/")):
        log = None if folder.name.startswith("session-") else stores.log_in(folder)
        header = header_of(log) if log else None
        if log and header and (header.origin, header.parent_session) == ("subagent", session_id):
            yield log


def _parent_of(log: Path) -> str | None:
    return header.parent_session if (header := header_of(log)) else None


def read_entry(path: Path, reader_of: Callable[[Path], Reader] = Reader) -> Entry:
    stamp = stamp_of(str(path)) or (0, 0, 0)  # taken first: a later change must not match it
    reader, seen = reader_of(path), Overview()
    damage = fold_log(reader, seen)
    summary = summarize(
        path, reader.header, seen, locked=False, damage=damage, format_=reader.format
    )
    is_open = seen.progress.in_turn or bool(damage)
    return Entry(stamp, summary, Facts.of(seen), is_open, seen.approvals.ever_asked)


def _as_of_now(entry: Entry) -> Summary:
    summary = entry.summary
    if not entry.is_open or summary.status == "damaged":
        return summary
    if is_foreign(summary.format):  # it has no lock to tell
        quiet = time.time() - summary.updated_at.timestamp()
        if summary.status != "crashed" or not 0 <= quiet < _PRESUMED_AT_WORK:
            return summary
        damage = [part for part in summary.damage if part.code != "torn-tail"]
        return replace(summary, status="running", damage=damage)
    if not is_locked(Path(os.path.dirname(summary.path))):
        return summary
    status: Status = "waiting" if summary.questions else "running"
    children = [
        replace(c, status="running") if c.status == "crashed" else c for c in summary.children
    ]
    # What looked like damage is a frame that is being written.
    nodes = [
        replace(n, status="running") if n.status in ("crashed", "paused") else n
        for n in summary.nodes
    ]
    return replace(summary, status=status, detail=None, damage=[], children=children, nodes=nodes)


def leaf_of(entry: Entry, links: Links) -> Tree:
    """One session as it is now, without its children."""
    summary = _as_of_now(entry)
    if link := links.get(summary.id):
        parent, template = link.parent_session_id, link.template_id
        summary = replace(
            summary, kind="subagent", parent=parent, name=link.name, template=template
        )
    return Tree(summary, entry.facts)


def joined(leaves: list[Tree]) -> list[Tree]:
    """Each session with its descendants, all of which are among the leaves."""
    leaves.sort(key=lambda leaf: leaf.summary.updated_at, reverse=True)
    by_id = {leaf.summary.id: leaf for leaf in leaves}
    child_ids: dict[str, list[str]] = {}
    for summary, *_ in reversed(leaves):
        if summary.children:
            child_ids.setdefault(summary.id, []).extend(child.id for child in summary.children)
        if summary.parent:
            child_ids.setdefault(summary.parent, []).append(summary.id)

    def children_of(parent: Summary) -> list[Tree]:
        return [by_id[id_] for id_ in child_ids.get(parent.id, ()) if id_ in by_id]

    return [build(leaf, children_of) if leaf.summary.id in child_ids else leaf for leaf in leaves]


def provenance_of(path: Path) -> Provenance:
    """Damage leaves it unknown: what is lost may have loaded a file."""
    reader, seen = Reader(path), Overview()
    damage = [part for part in fold_log(reader, seen) if part.code != "torn-tail"]
    if reader.header is None:
        raise WakelineError(f"{path}: {damage[0].message}")
    found = seen.provenance(seen.terms.cwd(reader.header), reader.format or "")
    return found._replace(loaded=None) if damage else found

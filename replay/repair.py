"""Rescues a log that no longer opens. The original bytes stay beside it, and the log says so."""

import os
import re
import time
from collections.abc import Iterable
from contextlib import ExitStack
from hashlib import sha256
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from wakeline.events import disk, store
from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError, WakelineError
from wakeline.events.formats import dsh
from wakeline.events.lock import Lock
from wakeline.events.reader import Reader, header_of, refuse_if_foreign
from wakeline.events.storage import refuse_if_mirrored
from wakeline.events.writer import write_whole
from wakeline.projections import catalog
from wakeline.replay.audit import audit
from wakeline.replay.audit.findings import Finding
from wakeline.replay.rebuild import Rebuilder
from wakeline.replay.salvage import salvage
from wakeline.runtime.session import recovery


class Plan(Struct, kw_only=True):
    session: str
    path: str
    problems: list[Finding]
    lost: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    applied: bool = False
    original: str | None = None
    remaining: list[Finding] = field(default_factory=list)


def repair(path: Path, apply: bool) -> Plan:
    path = path.resolve()
    refuse_if_foreign(path)
    refuse_if_mirrored(path)
    with ExitStack() as stack:
        before = catalog.summary_of(path)
        in_session_folder = store.version_in(path.name) is not None
        if apply and in_session_folder:
            stack.callback(Lock(path.parent).release)
        if in_session_folder and (newest := store.log_in(path.parent)) != path:
            raise UsageError(f"{path} is an old copy; the session's log is {newest}")
        if before.format is None:
            raise WakelineError(f"{path} cannot be repaired: {before.damage[0].message}")
        found = audit(before).findings
        problems = [f for f in found if f.severity == "error" or f.code == "torn-tail"]
        plan = Plan(session=before.id, path=str(path), problems=problems)
        if problems:
            _rebuild(path, plan, apply)
    if plan.applied:
        plan.remaining = audit(catalog.summary_of(Path(plan.path))).errors
    return plan


def _rebuild(path: Path, plan: Plan, apply: bool) -> None:
    reader, rebuilder = Reader(path), Rebuilder()
    plan.lost, old_head, _ = salvage(reader, rebuilder)
    rebuilder.finish(recovery.INTERRUPTED, keep_questions=True)
    assert reader.header is not None
    plan.changed = [f"{change} ({n})" for change, n in rebuilder.changes.items() if n]
    if not reader.is_native:
        plan.changed.append(f"converted from v{reader.header.version} to v4")
    plan.changed.append("wrote the frames anew, with a new chain of seals")
    if not apply:
        return
    stamp = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
    original = path.with_name(f"{path.name}.{stamp}.original")
    disk.write_private(original, path.read_bytes())
    digest = sha256(original.read_bytes()).hexdigest()
    lost, changed = tuple(plan.lost), tuple(plan.changed)
    rebuilder.add(v.Repaired(original.name, digest, old_head, lost, changed))
    plain = path.suffix == ".jsonl"
    target = path
    if store.version_in(path.name) is not None:
        target = path.with_name(store.LOG_NAME.removesuffix(".zstd") if plain else store.LOG_NAME)
    write_whole(target, _header(reader.header, path, rebuilder), rebuilder.events, plain)
    plan.applied, plan.path, plan.original = True, str(target), str(original)


def _header(old: v.Header, path: Path, rebuilder: Rebuilder) -> v.Header:
    return replace(
        old,
        version=v.FORMAT_VERSION,
        id=old.id or store.name_of(path),
        created_at=old.created_at or next(iter(rebuilder.events)).time,
        is_seeded=rebuilder.position.inherited,
        cwd=old.cwd if dsh.is_absolute(old.cwd or "") else _lost_cwd(path, rebuilder.events),
    )


def _lost_cwd(path: Path, events: Iterable[v.Event]) -> str | None:
    """Recover a lost cwd from the log's text or a sibling's header.

    The project key is lossy, but it can confirm a candidate.
    """
    texts = (event.data.text for event in events if isinstance(event.data, v.UserMessage))
    named = [cwd for text in texts for cwd in re.findall(r'orking directory: "?([^"\n]+)', text)]
    siblings = filter(None, map(store.log_in, path.parent.parent.glob("*/")))
    named += [header.cwd for header in map(header_of, siblings) if header and header.cwd]
    return next((cwd for cwd in named if store.project_key(cwd) == path.parent.parent.name), None)

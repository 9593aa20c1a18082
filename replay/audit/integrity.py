"""Checks that a log is complete, that dsh would open it, and that its seals match."""

from collections import Counter

from wakeline.events import rules, store
from wakeline.events import vocabulary as v
from wakeline.events.frames import Damage
from wakeline.events.position import Position
from wakeline.events.reader import Reader, is_foreign
from wakeline.replay.audit.findings import Findings
from wakeline.replay.labels import count, describe

_FOUND_BY_THE_RULES = ("seq-gap", "seq-repeat", "bad-event")


class Integrity:
    def __init__(self, reader: Reader, findings: Findings, expect: str | None) -> None:
        self.position = Position()
        self._reader = reader
        self._findings = findings
        self._expect = expect
        self._expect_met_at: int | None = None
        self._seal: v.Event | None = None
        self._chain_broken = False
        self._unsealed = 0
        self._not_understood: Counter[str] = Counter()  # another agent's rows, by type

    def damage(self, damage: Damage) -> None:
        if is_foreign(self._reader.format):
            self._findings.add("warning", damage.code, damage.message, damage.offset)
        elif damage.code == "torn-tail":
            message = f"{damage.message}, as by a crash; `resume` or `repair` fixes that"
            self._findings.add("warning", damage.code, message, damage.offset)
        elif damage.code not in _FOUND_BY_THE_RULES:
            where = f"{self._reader.path}: " if self._reader.header is None else ""
            self._findings.add("error", damage.code, where + damage.message, damage.offset)

    def event(self, event: v.Event) -> None:
        add, at = self._findings.add, self.position
        at.lifted = not self._reader.is_native
        for violation in () if is_foreign(self._reader.format) else rules.violations(at, event):
            add("error", violation.code, violation.message, event)
        at.advance(event)
        if self._expect and self._reader.chain.head == self._expect:
            self._expect_met_at = event.seq
        self._unsealed += 1
        is_unknown = isinstance(event.data, v.Opaque) and not event.flaw
        if isinstance(event.data, v.Seal):
            self._check_seal(event, event.data)
        elif isinstance(event.data, v.Repaired):
            add("warning", "repaired", describe(event), event)
        elif is_unknown and event.type.startswith(v.OWN_PREFIX):
            add("warning", "newer-event", f"{event.type} is from a later wakeline", event)
        elif is_unknown and event.type.startswith(prefix := f"plugin:{self._reader.format}/"):
            self._not_understood[event.type.removeprefix(prefix)] += 1

    def finish(self) -> str | None:
        """Returns the head hash: that of the last seal, or of all lines if it has none."""
        header, add = self._reader.header, self._findings.add
        if header is None:
            return None
        self._check_place(header)
        for type_, number in self._not_understood.most_common():
            rows = f"{count(number, 'row')} of the type `{type_}`"
            add("warning", "unknown-rows", f"it has {rows} that wakeline does not understand")
        if header.is_seeded != self.position.inherited:
            add("error", "bad-seed", "isSeeded and the marker of an inherited prefix disagree", 0)
        if self._seal is None:
            add("note", "unsealed", "it has no seals, so its head is the hash of all its lines")
        elif self._unsealed:
            message = f"{count(self._unsealed, 'event')} after the last seal"
            add("note", "unsealed-tail", message, self._seal)
        whole = self._reader.chain.head
        if self._expect not in (None, whole):
            self._check_expected()
        if self._chain_broken:
            return None
        return self._seal.data.hash if self._seal and isinstance(self._seal.data, v.Seal) else whole

    def _check_seal(self, event: v.Event, seal: v.Seal) -> None:
        # Every seal after a broken one is broken too, so only the first is reported.
        if seal.hash != self._reader.chain.head and not self._chain_broken:
            self._chain_broken = True
            since = f"seq {self._seal.seq}" if self._seal else "the header"
            message = f"the log was changed between {since} and this seal"
            self._findings.add("error", "seal-mismatch", message, event)
        self._seal, self._unsealed = event, 0

    def _check_expected(self) -> None:
        met_at = self._expect_met_at
        if met_at is None:
            message = "the expected hash matches no part of this log"
            self._findings.add("error", "unexpected-head", message)
        elif self._seal is None or met_at != self._seal.seq:
            message = f"the expected hash covers the events before seq {met_at}; it has grown since"
            self._findings.add("note", "grown", message)

    def _check_place(self, header: v.Header) -> None:
        """Check the path of a log in a store.

        A log that was copied out of a store may be anywhere.
        """
        path = self._reader.path
        folder, version = path.parent, store.version_in(path.name)
        if not store.is_in_store(path):
            return
        keys = (store.project_key(header.cwd), store.session_key(header.id))
        if version != header.version or (folder.parent.name, folder.name) != keys:
            place = "/".join(keys)
            message = f"by its header it is a v{header.version} log that belongs in {place}"
            self._findings.add("error", "bad-path", message, 0)
        if path.suffix == ".zstd" and path.with_suffix("").exists():
            message = f"dsh refuses it beside {path.stem}; move that away"
            self._findings.add("error", "bad-path", message)
        elif (path.suffix == ".zstd") == self._reader.is_plain:
            self._findings.add("error", "bad-framing", "its name and its compression disagree", 0)

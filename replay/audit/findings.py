"""The findings and the report of an audit."""

from collections import Counter
from typing import Literal

from msgspec import Struct

from wakeline.events import secrets
from wakeline.events.vocabulary import Event

Severity = Literal["error", "warning", "note"]

MAX_PER_CODE = 100
_MESSAGE_CHARS = 300


class Finding(Struct, frozen=True, omit_defaults=True):
    session: str
    severity: Severity
    code: str
    message: str
    seq: int | None = None
    offset: int | None = None  # of the frame, or of the line in a plain file


class Report(Struct, frozen=True):
    session: str
    path: str
    head: str | None  # the hash to keep, for `--expect`
    findings: list[Finding]

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]


class Findings:
    """Collects findings in bounded memory. Messages are masked, since they may quote the log."""

    def __init__(self, session: str) -> None:
        self._session = session
        self._found: list[Finding] = []
        self._counts: Counter[tuple[Severity, str]] = Counter()

    def add(
        self, severity: Severity, code: str, message: str, at: Event | int | None = None
    ) -> None:
        self._counts[severity, code] += 1
        if self._counts[severity, code] <= MAX_PER_CODE:
            seq, offset = (at.seq, at.offset) if isinstance(at, Event) else (None, at)
            text = " ".join(secrets.mask(message[: 20 * _MESSAGE_CHARS]).split())
            if len(text) > _MESSAGE_CHARS:
                text = text[: _MESSAGE_CHARS - 1] + "…"
            self._found.append(Finding(self._session, severity, code, text, seq, offset))

    def listed(self) -> list[Finding]:
        return self._found + [
            Finding(self._session, severity, code, f"and {number - MAX_PER_CODE} more of these")
            for (severity, code), number in self._counts.items()
            if number > MAX_PER_CODE
        ]

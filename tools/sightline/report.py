"""The report: one canonical value, with no time stamps. Every table is only a rendering of it."""

from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Literal

from wakeline.events.messages import Record

SESSION, CODEX, CLAUDE, OPENCODE = AGENTS = ("session", "codex", "claude-code", "opencode")
Presence = Literal["present", "absent", "unknown"]
DEFERRED = "loads only once a file that fits its `paths:` is read"


class Source(Record, frozen=True):
    path: str  # real and absolute
    display_path: str  # the path by which the agent found it
    scope: Literal["managed", "user", "outside", "project"]
    order: int
    digest: str | None = None  # SHA-1 of the file
    # This is a digest of the words, or None if the file only imports others.
    content: str | None = None


class Diagnostic(Record, frozen=True):
    code: str
    message: str


class Surface(Record, frozen=True):
    name: str
    evidence: Literal["observed", "predicted", "unavailable"]
    resolver_version: str
    diagnostics: tuple[Diagnostic, ...]
    sources: tuple[Source, ...]


class Row(Record, frozen=True):
    path: str
    display_path: str
    presence: dict[str, Presence]


class Report(Record, frozen=True):
    schema_version: Literal[1]
    repository_root: str
    cwd: str
    surfaces: dict[str, Surface]
    rows: tuple[Row, ...]


def compare(root: str, cwd: str, home: str, surfaces: Mapping[str, Surface]) -> Report:
    loaded = {key: {source.path for source in s.sources} for key, s in surfaces.items()}

    def presence(path: str, key: str) -> Presence:
        if surfaces[key].evidence == "unavailable":
            return "unknown"
        return "present" if path in loaded[key] else "absent"

    def outermost_first(path: str) -> tuple[bool, int, str]:
        return PurePosixPath(path).is_relative_to(root), path.count("/"), path

    rows = (
        Row(path, display(path, root, home), {key: presence(path, key) for key in surfaces})
        for path in sorted(set[str]().union(*loaded.values()), key=outermost_first)
    )
    return Report(1, root, cwd, dict(surfaces), tuple(rows))


def display(path: str, root: str, home: str) -> str:
    for base, prefix in ((root, ""), (home, "~/")):
        if PurePosixPath(path).is_relative_to(base):
            return prefix + str(PurePosixPath(path).relative_to(base))
    return path


def faults(report: Report) -> list[str]:
    """List the reasons why the agents may not all get the repository's complete instructions."""
    found, known = [], []
    for surface in report.surfaces.values():
        found += [f"{surface.name}: {d.message}" for d in surface.diagnostics if d.code == "cut"]
        if surface.evidence == "unavailable":
            found.append(f"{surface.name}: what it gets is not known")
        else:
            own = (s for s in surface.sources if s.scope == "project" and s.content)
            known.append((surface.name, {s.content: s.display_path for s in own}))
    everything = {content: path for _, texts in known for content, path in texts.items()}
    for name, texts in known:
        if lacking := [path for content, path in everything.items() if content not in texts]:
            found.append(f"{name} does not get what {', '.join(lacking)} says")
    return found


def scoped_rules(report: Report) -> list[str]:
    """List the repository's rules that one agent loads for some paths, and another never does.

    They are no `faults`, which are about what each agent has at its start.
    """
    found = []
    for surface in report.surfaces.values():
        for note in surface.diagnostics:
            rule = note.message.removesuffix(f" {DEFERRED}")
            if note.code != "deferred" or rule.startswith(("/", "~/")):
                continue
            others = [
                other.name
                for other in report.surfaces.values()
                if other is not surface
                and other.evidence != "unavailable"
                and all(source.display_path != rule for source in other.sources)
            ]
            if others:
                lacking = ", ".join(others)
                found.append(f"{surface.name} gets {rule} for some paths, unlike {lacking}")
    return found

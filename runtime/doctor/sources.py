"""Lists the files that start programs or grant permissions, and says which of them count."""

from collections.abc import Iterator
from pathlib import Path

from wakeline.runtime.config import claude_rules, descriptions, sources
from wakeline.runtime.config.loader import Loaded
from wakeline.runtime.doctor.check import Check


def examine(loaded: Loaded, workspace: Path) -> Iterator[Check]:
    known = {source.path for source in loaded.sources}
    for source in (source for source in sources.of_user(workspace) if source.path not in known):
        found = descriptions.counted(source) or source.inactive
        yield Check("extensions", "ok", f"{source.path} ({found}) is unused: {sources.NOT_ADOPTED}")
    for source in loaded.sources:
        name = (
            f"{source.path} ({found})" if (found := descriptions.counted(source)) else source.path
        )
        if source.inactive:
            remedy = "; read it, then run `wakeline trust`" if found else ""
            yield Check("extensions", "warning", f"{name} is skipped: {source.inactive}{remedy}")
        else:
            yield Check("extensions", "ok", f"{name} is active")
    for rule in claude_rules.of_sources(loaded.active_sources)[1]:
        message = f"`{rule.text}` under `{rule.kind}` in {rule.file} has no effect: {rule.why}"
        yield Check("rules", "ok" if rule.kind == "allow" else "warning", message)

"""Lists the files that start programs or grant permissions, and says which of them count."""

from collections.abc import Iterator
from pathlib import Path

from wakeline.runtime.config import descriptions, sources
from wakeline.runtime.config.loader import Loaded
from wakeline.runtime.doctor.check import Check


def examine(loaded: Loaded, workspace: Path) -> Iterator[Check]:
    known = {source.path for source in loaded.sources}
    for source in (source for source in sources.of_user(workspace) if source.path not in known):
        found = descriptions.counted(source) or source.inactive or "other settings"
        yield Check("extensions", "ok", f"{source.path} ({found}) is unused: {sources.NOT_ADOPTED}")
    for source in loaded.sources:
        found = descriptions.counted(source)
        name = f"{source.path} ({found})" if found else source.path
        if source.inactive:
            remedy = "; read it, then run `wakeline trust`" if found else ""
            yield Check("extensions", "warning", f"{name} is skipped: {source.inactive}{remedy}")
        elif found:
            yield Check("extensions", "ok", f"{name} is active")
        if source.disables_hooks:
            yield Check("extensions", "ok", f"{source.path} switches Claude Code's hooks off")
        if keys := ", ".join(source.unread_keys):
            yield Check("extensions", "ok", f"in {source.path}, wakeline does not read {keys}")
    for rule in loaded.skipped_rules:
        message = f"`{rule.text}` under `{rule.kind}` in {rule.file} has no effect: {rule.why}"
        yield Check("rules", "warning" if rule.is_a_loss else "ok", message)

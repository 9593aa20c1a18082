"""Chooses the sessions and requests for `export` as tables, and reports what was written."""

import os
from collections.abc import Callable
from pathlib import Path

from wakeline.cli import filters, terminal
from wakeline.cli.views import index_notes
from wakeline.cli.views.sessions import report_damage
from wakeline.events import homes
from wakeline.events.errors import UsageError
from wakeline.projections import catalog
from wakeline.projections.index.logs import Damaged
from wakeline.replay.export.formats import Format
from wakeline.replay.export.tables import Tables
from wakeline.replay.labels import count
from wakeline.replay.usage import paid_in
from wakeline.replay.usage.costs import paid_by


class TableExport:
    def __init__(self, format_: Format, output: Path | None, masked: bool) -> None:
        if output is None:
            raise UsageError("tables are written as several files; name their folder with -o DIR")
        self._write_files, self._output, self._masked = format_.load(), output, masked

    def of_session(self, log: Path) -> int:
        tree = catalog.tree_of(log)
        if tree.summary.format:
            self._write(lambda tables: tables.add(tree.summaries(), paid_by(tree)))
        return report_damage(tree.summaries())

    def of_stores(
        self,
        root: Path | None,
        everywhere: bool,
        statuses: list[str] | None,
        folder: Path | None,
        since: str | None,
        until: str | None,
        limit: int | None,
    ) -> int:
        """Sessions are chosen as `ls` does, and requests as `usage` does."""
        stores, scope = homes.stores(root, everywhere), filters.scope(folder, since, until)
        select = filters.session_filter(statuses, folder, since, until)
        damage: dict[str, Damaged] = {}

        def fill(tables: Tables) -> Tables:
            chosen = select(everything := catalog.summaries_in(stores))[:limit]
            with index_notes.progress_bar() as progress:
                paid, damaged = paid_in(stores, scope, progress=progress)
            if statuses or limit:  # `usage` has neither filter.
                ids = {summary.id for summary in chosen}
                paid, damaged = (charge for charge in paid if charge.session in ids), []
            damaged += [Damaged(s.path, s.damage) for s in chosen if s.damage]
            damage.update({log.path: log for log in damaged})
            return tables.add(chosen, paid, everything, scope)

        self._write(fill)
        return index_notes.report_damage(list(damage.values()))

    def _write(self, fill: Callable[[Tables], Tables]) -> None:
        with Tables(self._masked, os.environ) as tables:
            self._write_files(self._output.expanduser(), lambda: fill(tables))
        rows = (count(n, name.replace("_", " ")[:-1]) for name, n in tables.counts.items())
        terminal.note(f"wrote {', '.join(rows)} to {self._output}; {tables.masking}", "dim")

"""Rich's Markdown, with tables that lose no text in a narrow terminal."""

from typing import ClassVar

from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import Markdown, TableElement
from rich.table import Table


class _FoldedTable(TableElement):
    """Rich would cut off a long word in a cell, such as a path."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in table.columns if isinstance(table, Table) else ():
                column.overflow = "fold"
            yield table


class FoldingMarkdown(Markdown):
    elements: ClassVar = Markdown.elements | {"table_open": _FoldedTable}

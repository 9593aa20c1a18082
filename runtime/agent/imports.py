"""Finds the files that an instruction file imports as `@path`, by Claude Code's rules."""

import os
from collections.abc import Iterator
from pathlib import Path

from wakeline.runtime.library.privacy import Privacy
from wakeline.tools.sightline import claude_markdown
from wakeline.tools.system.files import is_under, spelt

MOST_IMPORTS = 200  # names in one file that are looked for


class Imports:
    """One pass over the instruction files. Each file is imported once."""

    def __init__(self, privacy: Privacy) -> None:
        self._privacy, self.mask = privacy, privacy.mask
        self.candidates: list[str] = []  # every path that would be imported if it were a file
        self.problems: list[str] = []

    def of(
        self, importer: Path, text: str, is_confined: bool, hops: int, loaded: set[Path]
    ) -> Iterator[tuple[Path, bool]]:
        """Yield each file that may be loaded, and whether its own imports are confined."""
        names = list(dict.fromkeys(claude_markdown.parse(text).imports))
        if len(names) > MOST_IMPORTS:
            self.problems.append(
                f"only the first {MOST_IMPORTS} imports of {importer} are followed"
            )
        for name in names[:MOST_IMPORTS]:
            paths = claude_markdown.import_paths(name, importer.parent, Path.home())
            self.candidates += (spellings := [str(path) for path in paths if "\0" not in name])
            if (found := next(filter(os.path.isfile, spellings), None)) is None:
                continue
            if (real := Path(os.path.realpath(found))) in loaded:
                continue
            why = self._privacy.refusal(Path(found), is_confined)
            if is_confined and not is_under(real, self._privacy.place.root):
                why = "it leads outside the workspace"
            elif hops == claude_markdown.MAX_HOPS:
                why = f"it is over {hops} imports deep"
            elif spelt(str(real)) != str(real):
                why = "its path is not UTF-8"
            if why:
                self.problems.append(f"skipped the import of {name} in {importer}: {why}")
            else:
                yield real, is_confined or self._privacy.is_projects(real)

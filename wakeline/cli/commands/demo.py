"""`wakeline demo`: a scratch repository with one bug, and a script in the place of a model."""

from pathlib import Path
from typing import TYPE_CHECKING

from wakeline.cli import options, terminal

if TYPE_CHECKING:
    from wakeline.runtime.setup.options import Options

PROMPT = "Fix the failing test."
CARELESS_PROMPT = "Tidy up the repository."
FILES = {
    "AGENTS.md": "Run the tests with `python3 -B -m unittest`.\n",
    "stats.py": """\
def median(values):
    ordered = sorted(values)
    middle = len(ordered) // 2
    return ordered[middle]
""",
    "test_stats.py": """\
import unittest

from stats import median


class MedianTest(unittest.TestCase):
    def test_odd_count(self):
        self.assertEqual(median([9, 1, 5]), 5)

    def test_even_count(self):
        self.assertEqual(median([4, 1, 3, 2]), 2.5)
""",
}


def demo(json: options.Json = False) -> int:
    """Watch a short demo that needs no API key.

    A scripted model fixes a test and then destroys files in a sample project, and wakeline restores
    them.
    """
    import tempfile

    from msgspec.structs import replace

    from wakeline.cli import foreground
    from wakeline.cli.views import findings, transcripts
    from wakeline.events.vocabulary import Flags
    from wakeline.projections import catalog
    from wakeline.runtime.api import New
    from wakeline.runtime.config import loader
    from wakeline.runtime.config.schema import Template
    from wakeline.runtime.setup.options import Options
    from wakeline.tools.system import git

    folder = Path(tempfile.mkdtemp(prefix="wakeline-demo-")).resolve()
    for name, text in FILES.items():
        (folder / name).write_text(text)
    git.run(folder, "init", "--quiet")
    git.run(folder, "add", ".")
    terminal.note("Demo: the model is scripted. The tools, the files and the log are real.", "bold")
    terminal.note(f"> {PROMPT}")
    script = str(Path(__file__).with_suffix(".yaml"))
    reviewer = Template(
        id="review",
        name="Reviewer",
        description="Checks a change.",
        provider="script",
        model=script,
    )
    loaded = loader.defaults()
    loaded.config = replace(loaded.config, templates=(reviewer,))
    # Whatever the user's config says, and with or without a sandbox: the commands are known.
    chosen = Options(f"script/{script}", Flags(allow=("bash",)), config=loaded)
    summary = foreground.watch(New(folder, PROMPT), chosen, json)
    code = foreground.conclude(summary, json)
    if not json:
        terminal.out("\nThe same session, replayed from its log: wakeline replay last\n", "bold")
        code |= transcripts.whole(Path(summary.path), full=False, as_json=False)
        terminal.out("\nCheck the log for damage and risky actions: wakeline audit last\n", "bold")
        members = catalog.tree_of(Path(summary.path)).summaries()
        code |= findings.audit(members, None, as_json=False)
        code |= _destroy_and_undo(Path(summary.path), folder, chosen)
        terminal.out(f"\nRepository: {folder}\nLog: {summary.path}")
    return code


def _destroy_and_undo(log: Path, folder: Path, chosen: "Options") -> int:
    import asyncio

    from wakeline.cli import foreground
    from wakeline.cli.views import files, restores
    from wakeline.replay.changes import changes
    from wakeline.runtime.api import Resume
    from wakeline.runtime.snapshots.undo import undo

    notes = folder / "notes.md"
    notes.write_text("Tomorrow: handle an empty list.\n")
    terminal.out("\nYou write notes.md, commit nothing, and send a careless prompt.\n", "bold")
    terminal.note(f"> {CARELESS_PROMPT}")
    foreground.watch(Resume(log, CARELESS_PROMPT), chosen, False)
    terminal.out("\nThe fix and your notes are gone: wakeline changes last --turn 2\n", "bold")
    files.show_changes(changes(log, chosen.home, 2), stat=False)
    terminal.out("\nUndo that turn: wakeline undo last\n", "bold")
    code = restores.report(asyncio.run(undo(log, chosen.home)), dry_run=False, as_json=False)
    terminal.out(f"notes.md: {notes.read_text().strip()}")
    return code

"""Works out which instruction files each agent loads, and compares them."""

from collections.abc import Callable, Collection, Mapping
from pathlib import PurePosixPath as Path

from wakeline.projections.instructions import Provenance
from wakeline.tools.sightline import report
from wakeline.tools.sightline.claude import Claude
from wakeline.tools.sightline.codex import Codex
from wakeline.tools.sightline.observed import Observed
from wakeline.tools.sightline.opencode import Opencode
from wakeline.tools.sightline.resolver import Place, Resolver
from wakeline.tools.system.files import spelt
from wakeline.tools.system.readonly import LocalFiles, ReadOnlyFiles


def survey(
    cwd: str,
    env: Mapping[str, str],
    session: Provenance | None = None,
    *,
    agents: Collection[str] = report.AGENTS,
    files: ReadOnlyFiles | None = None,
    is_cancelled: Callable[[], bool] = lambda: False,
) -> report.Report:
    files = files or LocalFiles()
    home = files.resolve(Path(env.get("HOME") or "/nonexistent"))
    folder = files.resolve(Path(cwd))
    is_gone = session is not None and files.stat(folder) != "directory"
    root = files.resolve(folder / session.root) if is_gone and session and session.root else None
    place = Place(files, folder, home, env, is_cancelled, root)
    columns: dict[str, Resolver] = {
        report.CODEX: Codex(place),
        report.CLAUDE: Claude(place),
        report.OPENCODE: Opencode(place),
    }
    if session:
        is_claude = session.runtime == Claude.name
        columns[report.CLAUDE if is_claude else report.SESSION] = Observed(place, session)

    def surface_of(column: Resolver) -> report.Surface:
        if is_gone and column.evidence == "predicted":
            return column.unavailable("folder-gone", "the folder is gone, so nothing is predicted")
        return column.surface()

    surfaces = {k: surface_of(columns[k]) for k in report.AGENTS if k in columns and k in agents}
    return report.compare(spelt(str(place.root)), spelt(str(place.cwd)), spelt(str(home)), surfaces)

"""Sets a project's `.wakeline/` up, and trusts it."""

from pathlib import Path
from typing import TYPE_CHECKING

from wakeline.events.errors import UsageError
from wakeline.runtime.config import loader, pins, registries, sources, trust

if TYPE_CHECKING:
    from wakeline.runtime.config.proposal import Proposal

_STARTER = Path(__file__).with_name("starter")


def initialize(home: Path, workspace: Path, proposal: "Proposal", accepts: bool) -> list[Path]:
    """Existing files may be a stranger's, so they are neither replaced nor trusted."""
    folder = workspace / loader.PROJECT_FOLDER
    existing = loader.read_files(folder)
    files = loader.read_files(_STARTER)
    if hosts := registries.hosts_for(
        workspace
    ):  # The line stays a comment, for the user to accept.
        line = f"network: [{', '.join(hosts)}]".encode()
        files["config.yaml"] = files["config.yaml"].replace(b"network: [example.com]", line)
    starter = files["config.yaml"]
    # What an earlier `init` wrote holds nothing of the user's, so `--accept` may replace it.
    untouched = files | {"config.yaml": _with_proposal(starter, proposal, False)}
    if existing and not (accepts and existing == untouched):
        raise UsageError(f"{folder} is set up already; read it, then run `wakeline trust`")
    files["config.yaml"] = _with_proposal(starter, proposal, accepts)
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    trust.pin(home, folder, files)
    return [folder / name for name in files]


def _with_proposal(starter: bytes, proposal: "Proposal", accepts: bool) -> bytes:
    rows = starter.decode().split("\n")
    for key, setting in proposal.lines().items():  # Each takes the place of its example.
        at = next(number for number, row in enumerate(rows) if row.startswith(f"# {key}:"))
        rows[at] = setting if accepts else f"# {setting}"
    return "\n".join(rows).encode()


def pin(
    home: Path, workspace: Path, dry_run: bool = False
) -> tuple[list[Path], list[sources.Source]]:
    """Return the files that were pinned, and the project's sources, which the user must see."""
    folder = workspace / loader.PROJECT_FOLDER
    files = loader.read_files(folder)
    loaded = loader.load(home, workspace, trusted=True)  # A mistake shows now, not at the next run.
    ours = [one for one in loaded.sources if one.is_ours and one.scope == "project"]
    read = (one for one in sources.of_project(workspace) if one.defines_any or one.inactive)
    found = [*(sources.with_scripts(one, workspace) for one in read), *ours]
    usable = [source for source in found if not source.inactive]
    if not dry_run:
        trust.pin(home, folder, files)
        pins.save(home, workspace, usable)
    named = (path for source in usable for path in (source.path, *source.scripts))
    return list(dict.fromkeys([*(folder / name for name in files), *named])), found


def unpin(home: Path, workspace: Path) -> None:
    trust.record_of(home, workspace / loader.PROJECT_FOLDER).unlink(missing_ok=True)
    pins.forget(home, workspace)


def is_trusted(home: Path, folder: Path) -> bool:
    try:
        files = loader.read_files(folder)
        trust.check(home, folder, files)
    except UsageError:
        return False
    return bool(files)

"""Sets a project's `.wakeline/` up, and trusts it."""

from pathlib import Path

from wakeline.events.errors import UsageError
from wakeline.runtime.config import loader, registries, trust

_STARTER = Path(__file__).with_name("starter")


def initialize(home: Path, workspace: Path) -> list[Path]:
    """Existing files may be a stranger's, so they are neither replaced nor trusted."""
    folder = workspace / loader.PROJECT_FOLDER
    if loader.read_files(folder):
        raise UsageError(f"{folder} is set up already; read it, then run `wakeline trust`")
    files = loader.read_files(_STARTER)
    if hosts := registries.hosts_for(
        workspace
    ):  # The line stays a comment, for the user to accept.
        proposal = f"network: [{', '.join(hosts)}]".encode()
        files["config.yaml"] = files["config.yaml"].replace(b"network: [example.com]", proposal)
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return pin(home, workspace)


def pin(home: Path, workspace: Path) -> list[Path]:
    folder = workspace / loader.PROJECT_FOLDER
    files = loader.read_files(folder)
    loader.load(home, workspace, trusted=True)  # so that a mistake shows now, not at the next run
    trust.pin(home, folder, files)
    return [folder / name for name in files]


def is_trusted(home: Path, folder: Path) -> bool:
    try:
        files = loader.read_files(folder)
        trust.check(home, folder, files)
    except UsageError:
        return False
    return bool(files)

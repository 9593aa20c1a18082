"""`wakeline init`"""

from wakeline.cli import options, project


def init(json: options.Json = False) -> int:
    """Write a commented .wakeline/ for this project, and trust it."""
    from wakeline.runtime.config.project import initialize

    return project.list_files("wrote", initialize(*project.places()), json)

"""`wakeline trust`"""

from wakeline.cli import options, project


def trust(json: options.Json = False) -> int:
    """Accept this project's .wakeline/ as it is now. Read it first: it can loosen every gate."""
    from wakeline.runtime.config.project import pin

    return project.list_files("trusted", pin(*project.places())[0], json)

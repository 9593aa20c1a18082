"""`wakeline config`"""

from wakeline.cli import options, project, terminal


def config(trust: options.Trust = False, json: options.Json = False) -> int:
    """Show the current settings and where each one is set."""
    import msgspec

    from wakeline.events import jsontext
    from wakeline.runtime.config import loader

    loaded = project.load_config(trust)
    secrets = [text for p in loaded.config.providers.values() for text in p.literal_secrets]
    settings = [
        (key, "[masked]" if value in secrets else value)
        for key, value in loader.flatten(msgspec.to_builtins(loaded.config))
    ]
    settings += [
        (("roles", name), role if json else role.tools) for name, role in loaded.roles.items()
    ]
    if json:
        rows = {".".join(k): {"value": value, "source": loaded.origin(*k)} for k, value in settings}
        terminal.print_json(rows)
        return 0
    for key, value in settings:
        origin = loaded.origin(*key)
        if key[0] != "providers" or origin != loader.BUILT_IN or key[-1] == "base_url":
            setting = f"{'.'.join(key)}: {jsontext.encode(value).decode()}"
            terminal.out(f"{setting:64} # {origin}", "dim" if origin == loader.BUILT_IN else None)
    return 0

"""Everything that a release offered its users is still there. Additions are fine.

Run this file as a script to print today's surface, for the fixtures of a new release.
"""

import json
from pathlib import Path

import pytest
import typer
from _pytest.fixtures import getfixturemarker
from msgspec import inspect

import wakeline
from wakeline import testing
from wakeline.cli.app import build
from wakeline.runtime.config.providers import Provider
from wakeline.runtime.config.roles import Role
from wakeline.runtime.config.schema import Config
from wakeline.runtime.config.workflows import Workflow
from wakeline.server import dashboard
from wakeline.server.api import Api
from wakeline.testing import plugin

RELEASES = sorted(Path(__file__).parents[1].glob("fixtures/*/surface.json"))


def parameters_of(command, parent=None):
    """Arguments by position, and each spelling of each flag, with the values that they take."""
    context = typer.Context(command, parent, **command.context_settings)
    found, position = [], 0
    for parameter in command.get_params(context):
        if parameter.param_type_name == "argument":
            position += 1
            names = [f"argument {position} {parameter.metavar or parameter.name.upper()}"]
            is_repeatable = parameter.nargs == -1
        else:
            value = "" if parameter.is_flag else " VALUE"
            flags = sorted([*parameter.opts, *parameter.secondary_opts])
            names = [flag + value for flag in flags]
            is_repeatable = parameter.multiple
        traits = [f"can be {choice}" for choice in getattr(parameter.type, "choices", ())]
        traits += [] if parameter.required else ["is optional"]
        traits += ["can be repeated"] if is_repeatable else []
        found += [*names, *(f"{names[0]} {trait}" for trait in traits)]
    return found


def commands(group, parent=None, prefix=""):
    context = typer.Context(group, parent, **group.context_settings)
    found = {} if parent else {"wakeline": parameters_of(group)}
    for name, command in getattr(group, "commands", {}).items():
        found[prefix + name] = parameters_of(command, context)
        found |= commands(command, context, f"{prefix}{name} ")
    return found


def routes():
    """Listing the routes calls no handler, so it needs no hub."""
    found = [*Api(None).routes(), *dashboard.routes(None)]
    return [f"{method} {route.path}" for route in found for method in sorted(route.methods)]


def keys_of(shape, prefix=""):
    """Nested keys are joined by dots, and `*` stands for any name or position."""
    if isinstance(shape, inspect.StructType):
        if shape.tag_field:
            yield prefix + shape.tag_field
        for field in shape.fields:
            yield prefix + field.encode_name
            yield from keys_of(field.type, f"{prefix}{field.encode_name}.")
    elif isinstance(shape, inspect.UnionType):
        for member in shape.types:
            yield from keys_of(member, prefix)
    elif isinstance(shape, inspect.DictType):
        yield from keys_of(shape.value_type, f"{prefix}*.")
    elif isinstance(shape, inspect.CollectionType):
        yield from keys_of(shape.item_type, f"{prefix}*.")
    elif isinstance(shape, inspect.Metadata):
        yield from keys_of(shape.type, prefix)


def config_keys():
    shapes = {"config": Config, "provider": Provider, "role": Role, "workflow": Workflow}
    return {name: list(keys_of(inspect.type_info(shape))) for name, shape in shapes.items()}


def surface():
    return {
        "commands": commands(typer.main.get_command(build())),
        "routes": routes(),
        "keys": config_keys(),
        "fixtures": [name for name, value in vars(plugin).items() if getfixturemarker(value)],
        "__all__": {
            package.__name__: [name for name in package.__all__ if hasattr(package, name)]
            for package in (wakeline, testing)
        },
    }


def facts(tree, *path):
    if isinstance(tree, list):
        return {(*path, fact) for fact in tree}
    return {path}.union(*(facts(branch, *path, name) for name, branch in tree.items()))


@pytest.mark.parametrize("path", RELEASES, ids=lambda path: path.parent.name)
def test_its_commands_routes_keys_fixtures_and_names_are_still_offered(path):
    assert facts(json.loads(path.read_text())) - facts(surface()) == set()


def test_this_version_has_its_fixtures():
    assert wakeline.__version__ in [path.parent.name for path in RELEASES]


if __name__ == "__main__":
    print(json.dumps(surface(), indent=1))

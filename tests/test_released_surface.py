"""Everything that 0.1.0 offered its users is still there. Additions are fine."""

import json
from pathlib import Path

import pytest
import typer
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

RELEASED = json.loads((Path(__file__).parents[1] / "fixtures/0.1.0/surface.json").read_text())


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


def commands():
    root = typer.main.get_command(build())
    context = typer.Context(root, **root.context_settings)
    found = {name: parameters_of(command, context) for name, command in root.commands.items()}
    return {"wakeline": parameters_of(root)} | found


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


def lost(released, present):
    return [fact for fact in released if fact not in present]


@pytest.mark.parametrize("name", RELEASED["commands"])
def test_a_command_keeps_its_arguments_and_flags(name):
    assert lost(RELEASED["commands"][name], commands()[name]) == []


def test_the_server_keeps_its_routes():
    assert lost(RELEASED["routes"], routes()) == []


@pytest.mark.parametrize("name", RELEASED["keys"])
def test_the_configuration_keeps_its_keys(name):
    assert lost(RELEASED["keys"][name], config_keys()[name]) == []


def test_the_plugin_keeps_its_fixtures(pytester):
    listed = pytester.runpytest("--fixtures").stdout.lines
    offered = [line.split()[0] for line in listed if " -- " in line]
    assert lost(RELEASED["fixtures"], offered) == []


@pytest.mark.parametrize("package", [wakeline, testing], ids=lambda package: package.__name__)
def test_a_package_keeps_its_names(package):
    offered = [name for name in package.__all__ if hasattr(package, name)]
    assert lost(RELEASED["__all__"][package.__name__], offered) == []

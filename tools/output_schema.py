"""Holds a task's output to a JSON Schema. Nothing is ever fetched for one."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from wakeline.events import jsontext
from wakeline.events.errors import UsageError
from wakeline.events.vocabulary import TaskFinished

_SECONDS = 2.0  # of CPU time, for one value


def check_schema(schema: Any) -> None:
    from jsonschema import Draft202012Validator, SchemaError, validators
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    try:
        if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
            raise SchemaError("it must be an object")
        validators.validator_for(schema, Draft202012Validator).check_schema(schema)
        root = DRAFT202012.create_resource(schema)
        pending = [(root, Registry[Any]().resolver_with_root(root))]
        for resource, resolver in pending:
            if isinstance(resource.contents, dict) and "$ref" in resource.contents:
                resolver.lookup(resource.contents["$ref"])
            pending += [(part, resolver.in_subresource(part)) for part in resource.subresources()]
    except SchemaError as error:
        raise UsageError(f"the output schema is not valid: {error.message}") from None
    except Unresolvable as error:
        raise UsageError(f"the output schema's $ref {error.ref} is not within it") from None
    except (ValueError, OverflowError) as error:  # of a pattern, an $id or a $ref
        raise UsageError(f"the output schema is not valid: {error}") from None
    except (RecursionError, AttributeError, TypeError):
        raise UsageError("the output schema is too deep, or mixes drafts") from None


def judge(given: Any, schema: Any) -> TaskFinished:
    """`given` is the arguments of `finish`, or the last words of a task that never called it."""
    readings = list(_readings(given))
    if schema is None:
        return TaskFinished(readings[0])
    pairs = zip(readings, _errors(readings, schema), strict=True)
    judged = [TaskFinished(value, tuple(errors)) for value, errors in pairs]
    structured = (one for one in judged if not isinstance(one.output, str))
    return next((one for one in judged if not one.errors), next(structured, judged[0]))


def _readings(given: Any) -> Iterator[Any]:
    """Models put it under `output`, under a name of their own, in a string, or nowhere."""
    if isinstance(given, dict):
        values = [given["output"]] if "output" in given else list(given.values())
        is_wrapped = "output" in given or (len(values) == 1 and isinstance(values[0], str))
        yield from _readings(values[0]) if is_wrapped else ()
    elif isinstance(given, str):
        yield given.strip()
        for text in (given, *re.findall(r"(?s)```(?:json)?\n(.*?)```", given)[-1:]):
            with suppress(ValueError):
                yield jsontext.decode(text)
        return
    yield given


def _errors(values: list[Any], schema: Any) -> list[list[str]]:
    """Return the errors of each value."""
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", f"{__package__}.schema_check"],
            input=json.dumps([schema, values, _SECONDS]).encode(),
            capture_output=True,
            check=True,
            start_new_session=True,  # Ctrl-C is for the host.
        )
    except (OSError, subprocess.CalledProcessError, RecursionError) as error:
        return [[f"the schema cannot be applied ({type(error).__name__})"]] * len(values)
    errors: list[list[str]] = json.loads(done.stdout)
    return errors

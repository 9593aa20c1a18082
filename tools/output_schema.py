"""Holds a task's output to a JSON Schema. Nothing is ever fetched for one."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

from wakeline.events import jsontext
from wakeline.events.errors import UsageError
from wakeline.events.vocabulary import TaskFinished

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

_MAX_ERRORS = 10
_SECONDS = 2.0  # for one value; a pattern can backtrack, and $refs multiply, without end


def check_schema(schema: Any) -> None:
    from jsonschema import SchemaError
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    try:
        if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
            raise SchemaError("it must be an object")
        _draft(schema).check_schema(schema)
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
    judged = [TaskFinished(value, _errors(value, schema)) for value in readings]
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


def _errors(value: Any, schema: Any) -> tuple[str, ...]:
    try:
        found = [f"{e.json_path}: {e.message[:300]}" for e in _validator(schema).iter_errors(value)]
    except Exception as error:  # such as a $ref to itself
        return (f"the schema cannot be applied ({type(error).__name__})",)
    return tuple(sorted(found)[:_MAX_ERRORS])


def _draft(schema: Any) -> "type[Validator]":
    from jsonschema import Draft202012Validator, validators

    return validators.validator_for(schema, Draft202012Validator)


def _validator(schema: Any) -> "Validator":
    """It raises TimeoutError when its time is up."""
    import regex
    from jsonschema import ValidationError, validators
    from referencing import Registry

    draft, deadline = _draft(schema), time.monotonic() + _SECONDS

    def left() -> float:
        if (seconds := deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return seconds

    def pattern(_: Any, wanted: str, value: Any, __: Any) -> Iterator[ValidationError]:
        if isinstance(value, str) and not regex.search(wanted, value, timeout=left()):
            yield ValidationError(f"{value!r} does not match {wanted!r}")

    def ref(*arguments: Any) -> Any:
        left()
        return draft.VALIDATORS["$ref"](*arguments)

    timed = validators.extend(draft, {"pattern": pattern, "$ref": ref})  # type: ignore[no-untyped-call]
    # With `$schema`, a $ref to the root would go back to the plain draft.
    rules = {key: item for key, item in schema.items() if key != "$schema"}
    return cast("Validator", timed(rules, registry=Registry()))

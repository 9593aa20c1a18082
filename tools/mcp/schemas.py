"""Fits the schema of a server's tool to the model providers.

They refuse a whole request for one schema that they dislike, which would stop the session.
"""

from typing import Any

from jsonschema import Draft202012Validator, ValidationError
from referencing import Registry

# It checks no formats, since a `pattern` is in JavaScript's dialect and not in Python's.
_VALIDATOR = Draft202012Validator(Draft202012Validator.META_SCHEMA, registry=Registry())
_COMBINATORS = ("allOf", "anyOf", "oneOf")
_NOT_AT_THE_TOP = (*_COMBINATORS, "not", "enum", "const", "$schema")
_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_NESTED = (*_COMBINATORS, "items", "prefixItems", "additionalProperties", "not")


def fitted(schema: dict[str, Any]) -> dict[str, Any]:
    """Raises `ValueError` for an invalid schema. The server itself checks a call's arguments."""
    try:
        schema = _modern(schema)
        _VALIDATOR.validate(schema)
    except ValidationError as error:
        raise ValueError(f"`{error.json_path}`: {error.message[:200]}") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    branches = [one for key in _COMBINATORS for one in schema.get(key, ()) if isinstance(one, dict)]
    properties = {
        name: item
        for part in (*branches, schema)
        for name, item in part.get("properties", {}).items()
    }
    kept = {key: item for key, item in schema.items() if key not in _NOT_AT_THE_TOP}
    return kept | {"type": "object", "properties": properties}


def _modern(schema: Any) -> Any:
    """Spell the keywords of older drafts as today's, and give each array its `items`."""
    if isinstance(schema, list):
        return [_modern(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    made = dict(schema)
    if isinstance(made.get("items"), list):
        made["prefixItems"] = made.pop("items")
    for key in ("required", "exclusiveMinimum", "exclusiveMaximum"):
        if isinstance(made.get(key), bool):
            del made[key]
    if made.get("type") == "array":
        made.setdefault("items", {})
    for key, item in made.items():
        if key in _NESTED:
            made[key] = _modern(item)
        elif key in _BY_NAME and isinstance(item, dict):
            made[key] = {name: _modern(one) for name, one in item.items()}
    return made

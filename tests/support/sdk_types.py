"""Checks a JSON document against an SDK's request type. Unlike pydantic, it allows no extra key."""

import collections.abc
import pkgutil
import types
import typing
from functools import cache

import typing_extensions as te

_REQUEST_TYPES = {
    "openai": "openai.types.chat.completion_create_params:CompletionCreateParamsStreaming",
    "responses": "openai.types.responses.response_create_params:ResponseCreateParamsStreaming",
    "anthropic": "anthropic.types.message_create_params:MessageCreateParamsStreaming",
}


def request_type(api):
    """An SDK takes seconds to import, so only the process that runs such a test imports it."""
    return pkgutil.resolve_name(_REQUEST_TYPES[api])


def mismatch(value, kind, where="body"):
    """The first place where the value does not fit the type, or None."""
    origin, arguments = te.get_origin(kind), te.get_args(kind)
    if origin in (te.Required, te.NotRequired, te.Annotated):
        return mismatch(value, arguments[0], where)
    if isinstance(kind, te.TypeAliasType):
        return mismatch(value, kind.__value__, where)
    if origin in (typing.Union, types.UnionType):
        found = [mismatch(value, option, where) for option in arguments]
        return max(found, key=len) if all(found) else None
    if origin in (typing.Literal, te.Literal):
        return None if value in arguments else f"{where} is none of {arguments}"
    if te.is_typeddict(kind) and isinstance(value, dict):
        return _in_object(value, kind, where)
    if origin in (list, collections.abc.Iterable) and isinstance(value, list):
        items = (mismatch(item, arguments[0], f"{where}[{n}]") for n, item in enumerate(value))
        return next(filter(None, items), None)
    fits = kind is object or type(value) is (origin or kind) or (kind, type(value)) == (float, int)
    return None if fits else f"{where} has the wrong type"


def _in_object(value, kind, where):
    fields = _fields(kind)
    required = {name for name, hint in fields.items() if te.get_origin(hint) is te.Required}
    if odd := (required - value.keys()) | (value.keys() - fields.keys()):
        return f"{where} lacks or must not have {sorted(odd)}"
    found = (mismatch(item, fields[name], f"{where}.{name}") for name, item in value.items())
    return next(filter(None, found), None)


@cache
def _fields(kind):
    return te.get_type_hints(kind, include_extras=True)

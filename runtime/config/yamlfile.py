"""Loads the YAML files that people write. An error names the file, the key and the likely fix."""

import re
from collections.abc import Hashable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import msgspec.inspect

from wakeline.events.disk import open_regular
from wakeline.events.errors import UsageError

T = TypeVar("T")

SIZE_LIMIT = 16 * 1024 * 1024


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A mapping in such a file. Its keys are snake_case, and camelCase is accepted too."""


def read(path: Path) -> bytes:
    try:
        with open_regular(path) as file:
            data = file.read(SIZE_LIMIT + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > SIZE_LIMIT:
        raise UsageError(f"{path} is over the limit of {SIZE_LIMIT >> 20} MiB")
    return data


def document(data: bytes, name: str, warnings: list[str] | None = None) -> Any:
    """What looks pasted from a web page or a word processor is added to `warnings`."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    from wakeline.runtime.config.yamlpasted import PasteChecker

    yaml = YAML(typ="safe", pure=True)
    yaml.Composer = PasteChecker
    try:
        value = yaml.load(data)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{name}, line {mark.line + 1}" if mark else name
        problem = getattr(error, "problem", None) or " ".join(str(error).split())
        if "#x001b" in problem:
            problem += "; remove the terminal's colour codes"
        elif "#x" in problem:
            problem += "; save it as UTF-8"
        elif "'\\t'" in problem:
            problem += "; indent with spaces, not tabs"
        elif "escape" in problem:
            problem += "; put a value with backslashes in single quotes"
        elif b"${" in data and "'{'" in problem:
            problem += "; put a value with ${NAME} in quotes"
        elif "undefined alias" in problem or "scanning an alias" in str(error):
            problem += "; put a value that starts with * in quotes"
        elif b"[::" in data and "expected" in problem:
            problem += "; put an IPv6 address in quotes"
        elif data.lstrip().startswith(b"```"):
            problem += "; take away the Markdown fence around it"
        elif "\u00a0".encode() in data:
            problem += "; the file has no-break spaces, which YAML does not take for spaces"
        elif "mapping values" in problem:
            problem += "; check the indentation, and put a value with `: ` in quotes"
        raise UsageError(f"{place}: {re.sub(r' with value .*', '', problem, flags=re.S)}") from None
    except Exception as error:  # a value that does not fit its tag may raise anything
        raise UsageError(f"{name}: not usable YAML: {error!r}") from None
    if warnings is not None:
        warnings += (f"{name}, line {n}: {text}" for text, n in yaml.composer.warnings.items())
    return value


def convert(value: Any, shape: type[T], name: str) -> T:
    document = tidy(value, shape, name)
    try:
        return msgspec.convert(document, shape)
    except msgspec.ValidationError as error:
        message = str(error)
    if message.startswith("Expected `object`") and " - at `" not in message:
        message += "; write each setting on its own line, as `key: value`"
    for key in list(_keys_at_fault(document, shape, message)):
        message = message.replace("[...]", f".{key}", 1)
    raise UsageError(f"{name}: {message.replace('`$.', '`').replace('`$', '`')}")


def _keys_at_fault(document: Any, shape: type, message: str) -> Iterator[str]:
    """msgspec writes a mapping's key as `[...]`. It is the first that gives the same error alone.

    This takes the mappings in the document apart.
    """
    place = document
    for step in re.findall(r"\.\w+|\[\d+]|\[\.\.\.]", message.partition(" - at `$")[2]):
        if step != "[...]":
            place = place[step[1:] if step[0] == "." else int(step[1:-1])]
            continue
        for key, item in list(place.items()):
            place.clear()
            place[key] = item
            if _error_in(document, shape) == message:
                break
        yield str(key)
        place = item


def _error_in(document: Any, shape: type) -> str | None:
    try:
        msgspec.convert(document, shape)
    except msgspec.ValidationError as error:
        return str(error)
    return None


@cache
def _type_info(shape: Hashable) -> msgspec.inspect.Type:
    return msgspec.inspect.type_info(shape)


def tidy(value: Any, shape: type, name: str) -> Any:
    """A document with the keys that it gives, as their fields spell them."""
    try:
        return _tidy(value, _type_info(shape), "")
    except _BadKey as error:
        raise UsageError(f"{name}: {error}") from None


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a sentence about an unknown name."""
    from difflib import get_close_matches

    names = sorted(known)
    if nearest := get_close_matches(word, names, n=1):
        return f"did you mean `{nearest[0]}`?"
    return "choose from " + ", ".join(names)


class _BadKey(Exception):
    pass


def _tidy(value: Any, shape: "msgspec.inspect.Type", where: str) -> Any:
    """Spell a section's keys as its fields do. The keys of a plain mapping are the user's own."""
    kinds = msgspec.inspect
    if isinstance(shape, kinds.Metadata):
        return _tidy(value, shape.type, where)
    if isinstance(shape, kinds.UnionType):
        words = [w for m in shape.types if isinstance(m, kinds.LiteralType) for w in m.values]
        for member in shape.types if value is not None and value not in words else ():
            if not (isinstance(member, kinds.LiteralType) and isinstance(value, dict | int)):
                value = _tidy(value, member, where)
    elif isinstance(shape, kinds.StructType) and (value is None or isinstance(value, dict)):
        return _tidy_section(value or {}, {f.encode_name: f.type for f in shape.fields}, where)
    elif isinstance(shape, kinds.DictType) and isinstance(value, dict):
        if isinstance(shape.key_type, kinds.LiteralType):
            known = list(map(str, shape.key_type.values))
            if unknown := [str(key) for key in value if key not in known]:
                raise _BadKey(f"unknown key `{where}{unknown[0]}`; {suggestion(unknown[0], known)}")
        return {k: _tidy(item, shape.value_type, f"{where}{k}.") for k, item in value.items()}
    elif isinstance(shape, kinds.CollectionType) and isinstance(value, list):
        stem = where.removesuffix(".")
        return [_tidy(item, shape.item_type, f"{stem}[{i}].") for i, item in enumerate(value)]
    elif isinstance(shape, kinds.LiteralType) and value not in shape.values:
        hint = suggestion(str(value), map(str, shape.values))
        raise _BadKey(f"`{where.removesuffix('.')}` cannot be `{value}`; {hint}")
    elif isinstance(shape, kinds.FloatType | kinds.IntType) and isinstance(value, str):
        raise _BadKey(
            f"`{where.removesuffix('.')}` must be a plain number, without quotes or a unit"
        )
    return value


def _tidy_section(
    value: dict[Any, Any], fields: "dict[str, msgspec.inspect.Type]", where: str
) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for written, item in value.items():
        key = re.sub(r"(?<=[a-z0-9])[A-Z]+", lambda m: "_" + m[0].lower(), str(written))
        if key not in fields:
            hint = suggestion(key, fields)
            if key.lower().endswith("api_key") and "api_key_env" not in fields:
                hint = "set an API key in the environment instead, for example as OPENAI_API_KEY"
            raise _BadKey(f"unknown key `{where}{written}`; {hint}")
        if key in given:
            raise _BadKey(f"`{where}{key}` is given twice, in two spellings")
        given[key] = item
    # A key with nothing after it is one whose items were all commented out.
    return {
        k: _tidy(item, fields[k], f"{where}{k}.") for k, item in given.items() if item is not None
    }

"""From what a model wrote to calls of the tools that it was offered."""

import json
import re
from functools import cached_property
from typing import Any

from wakeline.events import jsontext
from wakeline.events.messages import Call, new_id
from wakeline.runtime.models.base import Request

ID_PREFIX = "text_"  # tells these calls from native ones in a history
UNREADABLE = "unreadable_call"  # the name of a call whose own could not be made out
NAME_KEYS = ("name", "tool", "tool_name", "function")
ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")
STRING = r'"(?>[^"\\]++|\\.)*+(?:"|\\?\Z)'  # a JSON string, or the start of one


class Offer:
    """What a request tells about the reply. The history is read only when markup turns up."""

    def __init__(self, request: Request, native_tools: bool) -> None:
        self.schemas = {tool.name: tool.parameters for tool in request.tools}
        self._request = request
        self._native_tools = native_tools

    @cached_property
    def is_native(self) -> bool:
        """Whether this model has shown that it calls tools natively."""
        route = self._request.route
        return self._native_tools and any(
            not call.id.startswith(ID_PREFIX)
            for message in reversed(self._request.messages)
            if (message.source.provider, message.source.model) == (route.provider, route.model)
            for call in message.calls
        )

    def is_echo(self, markup: str) -> bool:
        """A model that repeats what a tool returned is quoting, not calling."""
        markup = markup.strip()
        return any(m.role == "tool" and markup in m.text for m in self._request.messages)

    def properties(self, name: str) -> dict[str, Any]:
        return dict(self.schemas.get(name, {}).get("properties") or {})

    def from_json(self, text: str) -> list[Call] | None:
        """None unless the text is all calls: one, a list, or several in a row."""
        try:
            calls = [self._from_object(value) for value in _values(text)]
        except (ValueError, RecursionError):
            return None
        return calls or None

    def _from_object(self, value: Any) -> Call:
        if isinstance(value, dict) and isinstance(value.get("function"), dict):
            value = value["function"]  # OpenAI's envelope
        fields = dict(value) if isinstance(value, dict) else {}
        name = next((fields.pop(key) for key in NAME_KEYS if key in fields), None)
        if not (name and isinstance(name, str)):
            raise ValueError("no name")
        key = next((key for key in ARGUMENT_KEYS if key in fields), None)
        if key and fields.keys() <= {key, "id", "type"}:
            return call(name, jsontext.as_text({} if fields[key] is None else fields[key]))
        if key or not fields.keys() <= self.properties(name).keys():
            raise ValueError("data that has a name, such as a tool's definition")
        return call(name, jsontext.as_text(fields))  # the arguments stand beside the name

    def typed(self, name: str, key: str, text: str, is_string: bool) -> Any:
        """XML has only text. The schema says what it stands for, or else the markup does."""
        types = _types(self.properties(name).get(key))
        if "string" in types or (is_string and not types):
            return None if text == "null" and "null" in types and not is_string else text
        word = text.strip()
        try:
            return jsontext.decode(
                {"True": "true", "False": "false", "None": "null"}.get(word, word)
            )
        except ValueError:
            return text  # if the tool wants something else, it will say so


def call(name: str, arguments: str) -> Call:
    call_id = ID_PREFIX + new_id().replace("-", "")[:24]
    return Call(call_id, jsontext.well_formed(name), jsontext.well_formed(arguments))


def broken(text: str, name: str = "") -> Call:
    """A call that cannot run, since its arguments are not JSON. The model gets the error."""
    if not name and (named := re.search(rf'"(?:{"|".join(NAME_KEYS)})"\s*:\s*"([\w.-]+)"', text)):
        name = named[1]
    try:
        jsontext.decode(text)
    except ValueError:
        return call(name or UNREADABLE, text)
    return call(name or UNREADABLE, f"<tool_call>{text}</tool_call>")


def _values(text: str) -> list[Any]:
    values: list[Any] = []
    while text := text.lstrip(", \t\r\n"):
        _, end = json.JSONDecoder().raw_decode(text)
        value, text = jsontext.decode(text[:end]), text[end:]
        values += value if isinstance(value, list) else [value]
    return values


def _types(schema: Any) -> set[str]:
    if not isinstance(schema, dict):
        return set()
    named = schema.get("type") or []
    types = {named} if isinstance(named, str) else set(named)
    if any(isinstance(choice, str) for choice in schema.get("enum", [schema.get("const")])):
        types.add("string")
    return types.union(*map(_types, [*schema.get("anyOf", ()), *schema.get("oneOf", ())]))

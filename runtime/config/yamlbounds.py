"""Bounds on a YAML document, checked as it is read, before an alias is expanded."""

from typing import Any

from ruamel.yaml.composer import Composer, ComposerError
from ruamel.yaml.events import AliasEvent
from ruamel.yaml.nodes import ScalarNode

from wakeline.events import jsontext

MAX_DEPTH = 100
MAX_VALUES = 100_000
_CHARS_PER_VALUE = 256  # a long text counts as several
_MAX_DIGITS = 100


class Bounded(Composer):
    def __init__(self, loader: Any = None) -> None:
        super().__init__(loader)
        self.warn_double_anchors = False  # YAML allows them
        self._values = self._level = self._deepest = 0
        self._extents: dict[Any, tuple[int, int]] = {}  # the values and levels of each whole node

    def compose_node(self, parent: Any, index: Any) -> Any:
        event, before, deepest = self.parser.peek_event(), self._values, self._deepest
        self._level = self._deepest = self._level + 1
        self._check(event)
        node = super().compose_node(parent, index)
        if isinstance(event, AliasEvent):
            if node not in self._extents:
                raise _refusal("an alias is inside the value that it refers to", event)
            values, levels = self._extents[node]
            self._values, self._deepest = before + values, self._level + levels
        else:
            text = node.value if isinstance(node, ScalarNode) else ""
            self._values += 1 + len(text) // _CHARS_PER_VALUE
            self._extents[node] = (self._values - before, self._deepest - self._level)
        self._check(event)
        self._level, self._deepest = self._level - 1, max(deepest, self._deepest)
        return node

    def compose_scalar_node(self, anchor: Any) -> Any:
        node = super().compose_scalar_node(anchor)
        node.value = jsontext.well_formed(node.value)  # JSON escapes an emoji as two halves
        if str(node.tag).endswith(":int") and len(node.value) > _MAX_DIGITS:
            raise _refusal(f"a number has over {_MAX_DIGITS} digits", node)
        return node

    def _check(self, at: Any) -> None:
        if self._deepest > MAX_DEPTH:
            raise _refusal(f"it is nested over {MAX_DEPTH} deep", at)
        if self._values > MAX_VALUES:
            raise _refusal(f"it has over {MAX_VALUES:,} values, with its aliases spelt out", at)


def _refusal(problem: str, at: Any) -> ComposerError:
    return ComposerError(None, None, problem, at.start_mark)

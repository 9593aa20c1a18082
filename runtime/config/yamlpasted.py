"""Finds what a web page or a word processor leaves in YAML: no-break spaces and curly quotes.

YAML takes both for text, so a pasted command or path looks right and matches nothing. They may be
meant, so the value is kept and gets a warning. Quotes or a `|` or `>` block say that they are.
"""

import re
from typing import Any

from ruamel.yaml.composer import ComposerError
from ruamel.yaml.events import ScalarEvent
from ruamel.yaml.nodes import MappingNode

from wakeline.runtime.config.yamlbounds import Bounded

# Only a person or a model reads the values of these keys.
_PROSE = re.compile("description|system_?[pP]rompt|persona|instruction|with_?[wW]orkers|question")
_WARNINGS = {
    "\u00a0": "a no-break space is read as text; replace it with a space",
    "[\u2018\u201c]": "curly quotes are read as text; replace them with straight ones",
}


class PasteChecker(Bounded):
    def __init__(self, loader: Any = None) -> None:
        super().__init__(loader)
        self.warnings: dict[str, int] = {}  # the first line to which each applies

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.parser.peek_event()
        if isinstance(event, ScalarEvent) and not event.style:
            is_key = isinstance(parent, MappingNode) and index is None
            if is_key and not parent.flow_style and event.value.startswith("\u00a0"):
                # The parser has already put this key at the wrong depth.
                raise ComposerError(None, None, "the indentation is wrong", event.start_mark)
            if not (event.value.isascii() or _PROSE.fullmatch(str(getattr(index, "value", "")))):
                for pattern, warning in _WARNINGS.items():
                    if re.search(pattern, event.value):
                        self.warnings.setdefault(warning, event.start_mark.line + 1)
        return super().compose_node(parent, index)

"""Parses Markdown with a bounded effort, and tells when it gave up.

Callers then show the text as it is, so nothing is lost.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.parser_inline import ParserInline
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

LONGEST = 100_000  # characters; beyond this it is data, and parsing it is slow
_MOST_STEPS = 50_000  # in the search for the ends of links, which starts anew at every `[`


class _TooManySteps(Exception):
    pass


class _CountingInline(ParserInline):
    def skipToken(self, state: StateInline) -> None:
        state.env["steps"] = steps = state.env.get("steps", 0) + 1
        if steps > _MOST_STEPS:
            raise _TooManySteps
        super().skipToken(state)


class Parser(MarkdownIt):
    def __init__(
        self,
        preset: str,
        options: Mapping[str, Any] | None = None,
        enable: Sequence[str] = (),
        disable: Sequence[str] = (),
    ) -> None:
        super().__init__(preset, options)
        self.inline = _CountingInline()
        self.configure(preset, options).enable(enable).disable(disable)

    def tokens(self, text: str, env: dict[str, Any] | None = None) -> list[Token] | None:
        """Return None if the text is too long, too slow to parse, or nested too deeply."""
        if len(text) > LONGEST:
            return None
        try:
            tokens = self.parse(text, env)
        except _TooManySteps:
            return None
        # The library drops what lies deeper, in silence.
        deepest = self.options["maxNesting"] - 1
        return None if any(token.level >= deepest for token in tokens) else tokens

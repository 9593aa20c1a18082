"""Counts the tokens of the next request: the last reported usage, plus an estimate of the rest."""

from typing import ClassVar, NamedTuple

from wakeline.events import jsontext
from wakeline.events import vocabulary as v
from wakeline.projections.model import CurrentModel
from wakeline.projections.shortening import BYTES_PER_TOKEN, tokens_in
from wakeline.projections.surface import Surface


class _Report(NamedTuple):
    tokens: int  # of a request and its reply, as the server counted them
    estimate: int  # of the same
    prefix_changes: int


class TokenCount:
    """It must get each event after the surface has."""

    READS: ClassVar[tuple[type[v.Payload], ...]] = (v.AssistantMessage,)

    def __init__(self, surface: Surface, model: CurrentModel) -> None:
        self._surface = surface
        self._model = model
        self._report: _Report | None = None
        self.density = 1.0  # real tokens for each estimated one; a token has at least a byte
        self._hidden = 0  # tokens of output that no text shows, such as encrypted reasoning
        self._fixed = (-1, 0)  # by the number of prefix changes, since encoding the tools is slow

    def apply(self, event: v.Event) -> None:
        assert isinstance(event.data, v.AssistantMessage)
        usage, surface = event.data.usage, self._surface
        if usage is None or usage.estimated:
            return
        if self._report and self._report.prefix_changes != surface.prefix_changes:
            self._hidden = 0
        reply = tokens_in(event.data.message)
        counted, sent = usage.prompt_tokens, self.estimate - reply
        # Proxies report odd counts, and a server that cuts a request counts only what it kept.
        least = max((sent - surface.uncertain_tokens) // BYTES_PER_TOKEN, 1)
        most = max(self._model.window or counted, sent * BYTES_PER_TOKEN)
        if least <= counted <= most:
            tokens = counted + usage.output_tokens
            self._report = _Report(tokens, self.estimate, surface.prefix_changes)
            self.density = min(max(counted / max(sent + self._hidden, 1), 1), BYTES_PER_TOKEN)
            self._hidden += max(usage.output_tokens - round(reply * self.density), 0)

    @property
    def fixed(self) -> int:
        """An estimate for the system prompt and the tools."""
        surface = self._surface
        if self._fixed[0] != surface.prefix_changes:
            size = len(jsontext.encode([surface.system, surface.tools]))
            self._fixed = (surface.prefix_changes, size // BYTES_PER_TOKEN)
        return self._fixed[1]

    @property
    def estimate(self) -> int:
        """The whole request, by its length alone."""
        return self.fixed + self._surface.tokens

    @property
    def total(self) -> int:
        report = self._report
        if report and report.prefix_changes == self._surface.prefix_changes:
            return report.tokens + self.estimate - report.estimate
        return round(self.estimate * self.density)

"""Finds a session's real context window, and tells the user when it is too small."""

from wakeline.events import vocabulary as v
from wakeline.events.messages import Usage
from wakeline.runtime.config.providers import SCRIPT
from wakeline.runtime.models.base import Model, Window
from wakeline.runtime.models.errors import ModelError
from wakeline.runtime.session.log import Session

ASSUMED, CONFIG, REFUSAL = "assumed", "config", "refusal"  # sources of a window

# A server's count may differ from the estimate by this much without anything being cut.
_COUNTING_SLACK = 2000
_LARGER_MODEL = "choose a model with a larger window"
_SERVER_SETTINGS = {
    "Ollama": "restart Ollama with a higher OLLAMA_CONTEXT_LENGTH, such as 32768",
    "llama.cpp": "restart llama.cpp with a higher --ctx-size",
    "vLLM": "restart vLLM with a higher --max-model-len",
    "OpenRouter": _LARGER_MODEL,
    "catalog": _LARGER_MODEL,
}
ANY_SERVER = (
    "raise the server's context length (OLLAMA_CONTEXT_LENGTH, --ctx-size or --max-model-len), "
    f"or {_LARGER_MODEL}"
)


def combined(expected: Window, served: Window | None) -> Window:
    """What a server says beats the catalog. A configured window can only lower it."""
    is_lowered = served and expected.source == CONFIG and expected.tokens < served.tokens
    return expected if served is None or is_lowered else served


class ContextWindow:
    def __init__(self, session: Session, model: Model, route: v.Route, expected: Window) -> None:
        self._session = session
        self._model = model
        self._route = route
        self._expected = self._window = expected
        if expected.source == ASSUMED and (logged := session.state.model.known_window):
            self._window = Window(logged, REFUSAL)
        self._served: Window | None = None
        self._warned: set[str] = set()
        self.was_asked_for = False

    @property
    def is_served(self) -> bool:
        return self._served is not None

    @property
    def tokens(self) -> int:
        return self._window.tokens

    @property
    def is_known(self) -> bool:
        return self._window.source != ASSUMED

    @property
    def remedy(self) -> str:
        if self._window.source == CONFIG:
            return "raise `context_window` in config.yaml, if the model allows"
        return self._server_remedy

    async def update(self) -> None:
        """Ask the server, and log the window if that changed it."""
        served, self.was_asked_for = await self._model.served_window(self._route), True
        if served and served != self._served:
            self._window, self._served = combined(self._expected, served), served
        self._log()

    def learn_from(self, overflow: ModelError) -> bool:
        """Take the window that the error names. Returns whether that was news."""
        stated = overflow.stated_window
        if not stated or (self.is_known and stated >= self.tokens):
            return False
        self._window = Window(stated, REFUSAL)
        self._log()
        return True

    def too_small_for(self, needed: int) -> str:
        return (
            f"the prompt and the tools need about {needed:,} tokens and room for a reply, but "
            f"the context window of {self._route} is {self.tokens:,}; {self.remedy}, "
            "or shorten the prompt"
        )

    def check_usage(self, usage: Usage, estimate: int) -> None:
        """Warn if a server counted so few tokens that it has probably dropped part of a request."""
        counted = usage.prompt_tokens
        is_far_below = 2 * counted < estimate and counted + _COUNTING_SLACK < estimate
        is_full = self.is_served and counted == self.tokens
        if counted and (is_far_below or is_full) and self._route.provider != SCRIPT:
            self.warn(
                "cut off",
                f"{self._route} counted {counted:,} tokens of a request of about {estimate:,}, so "
                f"the server may have cut it off; {self._server_remedy}",
            )

    def warn(self, kind: str, text: str) -> None:
        """Show each kind of warning once. A window that is too small explains all the others."""
        if not self._warned & {kind, "too small"}:
            self._warned.add(kind)
            self._session.notify(text)

    @property
    def _server_remedy(self) -> str:
        server = "Ollama" if self._route.provider == "ollama" else self._window.source
        return _SERVER_SETTINGS.get(server, ANY_SERVER)

    def _log(self) -> None:
        session, route = self._session, self._route
        known = self.tokens if self.is_known else None
        if known != session.state.model.known_window:
            session.append(v.RequestContext(route.provider, route.model, known))

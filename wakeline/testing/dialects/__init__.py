"""The server's side of each provider API, for the mock."""

from wakeline.testing.dialects.base import Dialect
from wakeline.testing.dialects.chat import Chat
from wakeline.testing.dialects.messages import Messages
from wakeline.testing.dialects.responses import Responses

DIALECTS: tuple[type[Dialect], ...] = (Chat, Messages, Responses)

"""The part of the Bot API that we use. Its URLs hold the token, so no error may quote one."""

import asyncio
import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct, field

from wakeline.events import jsontext, secrets
from wakeline.events.errors import UsageError, WakelineError
from wakeline.tools.system.http import urls
from wakeline.tools.system.http.client import Client, HttpError

_SERVICE = "https://api.telegram.org"
_LONG_POLL = 50  # seconds
_LARGEST_UPLOAD = 50_000_000
_REMEDIES = {
    401: "check TELEGRAM_BOT_TOKEN",
    403: "unblock the bot, and its replies will follow",
    404: "check TELEGRAM_BOT_TOKEN and TELEGRAM_BASE_URL",
    409: "stop the other program that polls this bot, or delete its webhook",
}


class Unusable(WakelineError):
    """The token or the address is wrong, which waiting will not cure."""


class BotError(WakelineError):
    def __init__(self, text: str, status: int | None = None, retry_after: float = 0) -> None:
        super().__init__(text)
        self.status = status
        self.retry_after = retry_after


class User(Struct):
    id: int


class Chat(Struct):
    id: int
    type: str


class Message(Struct):
    message_id: int
    chat: Chat
    text: str = ""
    caption: str = ""
    reply_to_message: "Message | None" = None


class Press(Struct):
    id: str
    sender: User = field(name="from")
    message: Message | None = None
    data: str = ""


class Update(Struct):
    update_id: int
    message: Message | None = None
    callback_query: Press | None = None


class _Parameters(Struct):
    retry_after: float = 0


class _Envelope(Struct):
    ok: bool
    result: Any = None
    description: str = ""
    parameters: _Parameters = field(default_factory=_Parameters)


class Bot:
    """A client for one bot."""

    def __init__(self, token: str, base_url: str) -> None:
        if not re.fullmatch(r"\d+:[\w-]+", token, re.ASCII):
            raise Unusable("TELEGRAM_BOT_TOKEN is not like 123456:ABC…; copy it from @BotFather")
        self.id, _, self._secret = token.partition(":")
        try:
            self._url = urls.parse(f"{(base_url or _SERVICE).rstrip('/')}/bot{token}/")
            if not urls.is_http(self._url):
                raise ValueError
            self._client = Client(self._url, {"content-type": "application/json"})
            self._boundary = os.urandom(24).hex()
            form = f"multipart/form-data; boundary={self._boundary}"
            self._uploader = Client(self._url, {"content-type": form})
        except (UsageError, ValueError):
            raise Unusable(
                "TELEGRAM_BASE_URL must be like https://HOST; if it is, or is not set, "
                "check HTTPS_PROXY and SSL_CERT_FILE"
            ) from None

    def mask(self, text: str) -> str:
        return secrets.mask(text).replace(self._secret, secrets.MASK)

    async def updates(self, offset: int | None) -> list[Update]:
        """Wait for updates. An offset makes Telegram forget all updates before it."""
        kinds = ["message", "callback_query"]
        found = await self.call(
            "getUpdates", offset=offset, timeout=_LONG_POLL, allowed_updates=kinds
        )
        try:
            return [_update(raw) for raw in found]
        except (TypeError, KeyError, ValueError):
            raise BotError("getUpdates gave no list of updates; check TELEGRAM_BASE_URL") from None

    async def call(self, method: str, **given: Any) -> Any:
        body = jsontext.encode({name: value for name, value in given.items() if value is not None})
        return await self._post(self._client, method, body)

    async def send_document(self, chat: int, name: str, content: str, caption: str) -> None:
        fields = {
            'name="chat_id"': str(chat),
            'name="caption"': caption,
            f'name="document"; filename="{name}"\r\nContent-Type: text/plain': content,
        }
        parts = (
            f"--{self._boundary}\r\nContent-Disposition: form-data; {header}\r\n\r\n{value}\r\n"
            for header, value in fields.items()
        )
        body = f"{''.join(parts)}--{self._boundary}--\r\n".encode(errors="replace")
        if len(body) > _LARGEST_UPLOAD:
            raise BotError("the document is over Telegram's limit of 50 MB", 413)
        await self._post(self._uploader, "sendDocument", body)

    async def _post(self, client: Client, method: str, body: bytes) -> Any:
        url = self._url._replace(path=self._url.path + method)
        try:
            async with client.request(url, body, silence=_LONG_POLL + 15) as response:
                status, content = response.status, await response.read()
        except HttpError as error:
            raise BotError(self.mask(f"cannot be reached ({error})")) from None
        try:
            answer = msgspec.convert(jsontext.decode(content), _Envelope)
        except (msgspec.ValidationError, ValueError):  # a proxy's page
            raise BotError(
                f"HTTP {status}, and the response is not from the Bot API",
                status if status == 413 else None,
            ) from None
        if answer.ok:
            return answer.result
        text = f"HTTP {status}: {self.mask(answer.description)[:200]}"
        text += f"; {_REMEDIES[status]}" if status in _REMEDIES else ""
        if status in (401, 404):
            raise Unusable(text)
        raise BotError(text, status, answer.parameters.retry_after)

    async def attempt(self, method: str, **given: Any) -> None:
        """Make a call that is only cosmetic, and ignore its failure."""
        with suppress(BotError, TimeoutError):
            async with asyncio.timeout(5):
                await self.call(method, **given)

    async def aclose(self) -> None:
        await self._client.aclose()
        await self._uploader.aclose()


class Backoff:
    """Waits longer after each failure in a row, and names a cause only once."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self.reset()

    def reset(self) -> None:
        self._delay, self._cause = 0.25, ""

    async def wait(self, cause: str, at_least: float = 0) -> None:
        if cause != self._cause:
            self._say(f"{cause}; trying again")
        self._delay, self._cause = min(self._delay * 2, 60), cause
        await asyncio.sleep(max(self._delay, at_least))


def _update(raw: Any) -> Update:
    """Parse an update. An unreadable one keeps its id, or Telegram would resend it for ever."""
    try:
        return msgspec.convert(raw, Update)
    except msgspec.ValidationError:
        return Update(int(raw["update_id"]))

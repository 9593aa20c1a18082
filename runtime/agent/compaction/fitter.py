"""Keeps each request inside the context window, so that a session can always continue.

Compaction comes first, because it keeps the meaning. It cuts only between steps, so what is still
too large is shortened. Either way the log keeps everything.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

from wakeline.events import vocabulary as v
from wakeline.events.messages import Image, Message, Usage
from wakeline.projections.shortening import BYTES_PER_TOKEN, bytes_in, tokens_in
from wakeline.runtime.agent.compaction.compactor import Compactor
from wakeline.runtime.agent.compaction.plan import RELOADED
from wakeline.runtime.agent.compaction.window import ContextWindow
from wakeline.runtime.models.errors import ModelError
from wakeline.runtime.session.log import Session

CONVERSATION_TOKENS = 32_000  # at which a conversation is compacted, unless configured
MIN_BYTES = 400  # that shortening leaves of a text or a call
_MIN_SAVING = 256  # tokens; freeing fewer will not cure an overflow
_NO_VISION = "this model does not accept images, so it gets a note in the place of each"
_OVER_QUOTA = "there are too many images for one request, so the oldest are replaced by notes"


@dataclass
class ContextFitter:
    _session: Session
    _window: ContextWindow
    _compactor: Compactor
    _compact_at: int | None
    _is_conversation: bool
    _max_reply: int  # tokens, or 0 if no limit is configured
    _sent: int = 0  # an estimate of the last request, without its reasoning and images

    def __post_init__(self) -> None:
        self._surface, self._count = self._session.state.surface, self._session.state.tokens

    @property
    def tokens(self) -> int:
        """The size of the next request, with the messages that wait for it."""
        inbox = self._session.state.inbox
        waiting = (message for queue in inbox.queues for message in inbox.waiting(queue))
        return self._count.total + sum(map(tokens_in, waiting))

    @property
    def window(self) -> int:
        return self._window.tokens

    async def before_step(self) -> None:
        if self._session.position.step == 0 or not self._window.was_asked_for:
            await self._window.update()  # the server may have been restarted since the last turn
        room = self._as_estimate(self._capacity) - self._count.fixed
        self._shorten(self._surface.last_step(), room * 2 // 3)
        if self._window.is_known and 0 < room < sum(map(tokens_in, self._surface.last_step())):
            await self._compactor.compact_all(self.threshold, self.window, _MIN_SAVING)
        elif self.tokens > self.threshold:
            was_trimmed = await self._compactor.trim(self.threshold, self.window)
            if not was_trimmed and self.tokens > self._ceiling:
                await self._compactor.compact_all_but_last(self.threshold, self.window, _MIN_SAVING)

    def before_request(self) -> None:
        """Shorten whatever is still too large, now that the step's new messages are known."""
        full = self._as_estimate(self._ceiling)
        if self._window.is_known and self._count.estimate > full:
            context = (m for m in self._surface.messages if m.source.kind in RELOADED)
            if (needed := self._required + sum(map(tokens_in, context))) > full:
                self._window.warn("too small", self._window.too_small_for(needed))
            if self._required < full:
                self._shorten_all(max(self._as_estimate(self._capacity), self._required))
        self._sent = self._count.estimate - self._surface.uncertain_tokens
        if (quota := self._surface.image_quota).withheld:
            self._window.warn("images", _OVER_QUOTA if quota.has_vision else _NO_VISION)

    async def after_reply(self, usage: Usage | None) -> None:
        if self._session.position.step == 1 and not self._window.is_served:
            await self._window.update()  # the server may have been starting, or loading the model
        if usage:
            self._window.check_usage(usage, self._sent)

    async def after_overflow(self, error: ModelError) -> bool:
        """Make the request smaller, by the gentlest way that helps. False if there is none."""
        if self._window.learn_from(error) and self._count.total <= self._capacity:
            return True  # the limit for the reply was too high, and now follows the window
        if self._window.is_known and self._required >= self.window:
            return False
        size = self._count.estimate
        target, worthwhile = min(self._as_estimate(self._capacity), size // 2), size // 10
        return (
            await self._compactor.compact_all_but_last(min(self.threshold, 2 * target), self.window)
            or self._shorten_all(target, max(worthwhile, _MIN_SAVING))
            or await self._compactor.compact_all(self.threshold, self.window, _MIN_SAVING)
        )

    def explain(self, error: ModelError) -> v.Failure:
        """The failure of an overflow that could not be cured, with the setting that would."""
        failure, window = error.failure, self._window
        is_too_small = window.is_known and self._required >= self.window
        remedy = window.too_small_for(self._required) if is_too_small else window.remedy
        if self._max_reply and not is_too_small:
            remedy = f"lower `max_tokens`, or {remedy}"
        return v.Failure(f"{failure.message}; {remedy}", failure.code, failure.status)

    async def compact_now(self) -> bool:
        return await self._compactor.compact_all_but_last(self.threshold, self.window)

    @property
    def _reply_room(self) -> int:
        return min(self._max_reply, self.window // 2)

    @property
    def _capacity(self) -> int:
        """How much of the window a request should fill at most."""
        return self.window - max(self.window // 4, self._reply_room)

    @property
    def _ceiling(self) -> int:
        """The size above which a request is shortened."""
        return self.window - max(self.window // 8, self._reply_room)

    @property
    def threshold(self) -> int:
        """The size above which the history is compacted."""
        if self._compact_at:
            return min(self._compact_at, self._ceiling)
        return min(self._capacity, CONVERSATION_TOKENS if self._is_conversation else self.window)

    @property
    def _task(self) -> Message | None:
        """The latest prompt, or the summary that quotes it. It is never shortened."""
        kinds = ("user", "compact-checkpoint", "agent-message")
        return next(filter(None, map(self._surface.latest, kinds)), None)

    @property
    def _required(self) -> int:
        return self._count.fixed + (tokens_in(self._task) if self._task else 0)

    def _as_estimate(self, tokens: int) -> int:
        return int(tokens / self._count.density)

    def _shorten_all(self, target: int, worthwhile: int = 0) -> bool:
        others = [message for message in self._surface.messages if message is not self._task]
        return self._shorten(others, target - self._required, worthwhile)

    def _shorten(self, messages: Sequence[Message], room: int, worthwhile: int = 0) -> bool:
        """Cut the longest texts and calls to one length, at which all fit in `room` tokens."""
        sizes = [bytes_in(block) for message in messages for block in message.content]
        if sum(sizes) <= room * BYTES_PER_TOKEN:
            return False

        def total(limit: int) -> int:
            return sum(min(size, limit) for size in sizes)

        fitting = bisect_left(range(max(sizes, default=0)), room * BYTES_PER_TOKEN, key=total)
        limit = max(fitting - 1, MIN_BYTES)
        if sum(sizes) - total(limit) <= worthwhile * BYTES_PER_TOKEN:
            return False
        long = [m.id for m in messages if any(bytes_in(block) > limit for block in m.content)]
        self._session.append(v.Shortened(tuple(long), limit))
        blocks = [block for m in messages for block in m.content if bytes_in(block) > limit]
        if any(isinstance(block, Image) for block in blocks):
            self._window.warn(
                "images left out",
                f"some images do not fit the context window of {self.window:,} tokens, so the "
                f"model gets notes in their place; {self._window.remedy}",
            )
        if not all(isinstance(block, Image) for block in blocks):
            self._window.warn(
                "shortened",
                f"some text is too long for the context window of {self.window:,} tokens, so the "
                f"model sees only its start and end; {self._window.remedy}",
            )
        return True

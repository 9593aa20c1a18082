"""The shape of `hooks` in `config.yaml`. It is Claude Code's, so that its blocks paste in."""

import re
from typing import Annotated, Literal

from msgspec import Meta, field

from wakeline.events.errors import UsageError
from wakeline.runtime.config import claude_rules
from wakeline.runtime.config.sources import Source
from wakeline.runtime.config.yamlfile import Section

Point = Literal[
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PostToolUse",
    "PostToolUseFailure",
    "Stop",
    "SubagentStop",
    "Notification",
]


class Handler(Section, frozen=True, kw_only=True, omit_defaults=True):
    type: Literal["command"] = "command"
    command: Annotated[str, Meta(min_length=1, max_length=100_000)]
    args: tuple[str, ...] | None = None  # With these, no shell reads the command.
    timeout: Annotated[float, Meta(gt=0, le=86_400)] | None = None  # seconds
    condition: str | None = field(default=None, name="if")  # a permission rule
    is_async: bool = field(default=False, name="async")  # It decides nothing.
    status_message: str | None = None  # Only Claude Code shows it.

    def __post_init__(self) -> None:
        if any("\0" in word for word in (self.command, *(self.args or ()))):
            raise ValueError("a command cannot contain a NUL character")


class HookGroup(Section, frozen=True, kw_only=True, omit_defaults=True):
    matcher: str = ""
    hooks: tuple[Handler, ...]

    def __post_init__(self) -> None:
        parse_matcher(self.matcher)


def check_conditions(source: Source) -> None:
    """Check what the schema cannot, in a file of ours."""
    for point, groups in source.hooks.items():
        for handler in (handler for group in groups for handler in group["hooks"]):
            try:
                parse_condition(point, handler.get("if"), source)
            except ValueError as error:
                raise UsageError(f"{source.path}: a hook under `hooks.{point}`: {error}") from None


def parse_condition(point: str, text: str | None, source: Source) -> claude_rules.Rule | None:
    if not text:
        return None
    if "ToolUse" not in point:
        raise ValueError("it has an `if`, but its event has no call to test")
    try:
        return claude_rules.parse(text, "ask", source)
    except ValueError as error:
        raise ValueError(f"its `if` cannot be used: {error}") from None


def parse_matcher(matcher: str) -> frozenset[str] | re.Pattern[str]:
    """Plain names match exactly, and anything else is an unanchored regular expression."""
    if matcher.strip() in ("", "*"):
        return re.compile("")
    if re.fullmatch(r"[\w\s|,-]+", matcher):
        return frozenset(name.strip() for name in re.split("[|,]", matcher))
    try:
        return re.compile(matcher)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(
            f"the matcher `{matcher[:100]}` is not a valid regular expression ({error})"
        ) from None

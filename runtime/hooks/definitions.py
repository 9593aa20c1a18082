"""Reads the hooks of the files that count. What cannot be used is skipped, with the reason."""

import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, get_args

import msgspec

from wakeline.runtime.config.claude_rules import Rule
from wakeline.runtime.config.hooks import Handler, Point, parse_condition, parse_matcher
from wakeline.runtime.config.loader import Loaded
from wakeline.runtime.config.sources import Source

_TIMEOUT = 600.0  # seconds
_SHORT_TIMEOUTS = {"UserPromptSubmit": 30.0, "Notification": 30.0}  # A person is waiting.


class Hook(NamedTuple):
    point: str
    matcher: str
    handler: Handler
    condition: Rule | None
    source: Source
    is_sandboxed: bool

    @property
    def command(self) -> str:
        """This names the hook in the log. Hooks with the same one run once."""
        command, args = self.handler.command, self.handler.args
        return command if args is None else shlex.join([command, *args])

    @property
    def program(self) -> dict[str, Any]:
        return {"command": self.handler.command, "args": self.handler.args}

    @property
    def timeout(self) -> float:
        return self.handler.timeout or _SHORT_TIMEOUTS.get(self.point, _TIMEOUT)

    def matches(self, names: Sequence[str]) -> bool:
        """An event without a name matches any hook. A regular expression sees the first name."""
        if not names:
            return True
        if isinstance(wanted := parse_matcher(self.matcher), frozenset):
            return not wanted.isdisjoint(names)
        return wanted.search(names[0]) is not None


class Found(NamedTuple):
    hooks: list[Hook]
    skipped: list[str]  # Each names a hook with its file, and says why.


def read(loaded: Loaded, project: Path) -> Found:
    exempt = (os.path.expanduser(folder) for folder in loaded.config.unsandboxed_hooks)
    is_exempt = os.path.realpath(project) in map(os.path.realpath, exempt)
    found = Found([], [])
    for source in loaded.active_sources:
        is_sandboxed = source.scope == "project" and not is_exempt
        for point, groups in source.hooks.items():
            for matcher, given in _handlers(groups):
                try:
                    hook = _hook(point, matcher, given, source, is_sandboxed)
                    if script := source.changed_script(hook.program, project):
                        name = script.relative_to(project)
                        raise ValueError(f"{name} has changed; read it, then run `wakeline trust`")
                    found.hooks.append(hook)
                except ValueError as error:
                    found.skipped.append(f"a {point[:40]} hook in {source.path} ({error})")
    return found


def _handlers(groups: Any) -> Iterator[tuple[Any, Any]]:
    """Yield each handler with its matcher. A group of the wrong shape yields one that is None."""
    for group in groups if isinstance(groups, list) else [None]:
        if isinstance(group, dict) and isinstance(group.get("hooks"), list):
            yield from ((group.get("matcher") or "", given) for given in group["hooks"])
        else:
            yield "", None


def _hook(point: str, matcher: Any, given: Any, source: Source, is_sandboxed: bool) -> Hook:
    """Raises `ValueError`. Keys that only Claude Code knows are passed over."""
    if point not in get_args(Point):
        raise ValueError("wakeline has no such event")
    if not (isinstance(given, dict) and isinstance(matcher, str)):
        raise ValueError('an event takes a list such as [{"matcher": "…", "hooks": [{…}]}]')
    if given.get("type", "command") != "command":
        raise ValueError(f"its type is `{str(given['type'])[:40]}`, and only `command` is run")
    parse_matcher(matcher)
    known = {key: given.get(key) for key in Handler.__struct_encode_fields__}
    try:
        handler = msgspec.convert(
            {k: item for k, item in known.items() if item is not None}, Handler
        )
    except msgspec.ValidationError as error:
        raise ValueError(str(error).replace("`$.", "`")) from None
    condition = parse_condition(point, handler.condition, source)
    return Hook(point, matcher, handler, condition, source, is_sandboxed)

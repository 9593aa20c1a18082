"""What each model accepts in a request: as far as its name tells, and as its refusals teach.

The adapters only follow the resulting options. Those are logged, so a body can be rebuilt.
"""

import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from wakeline.events.vocabulary import RequestAdapted, Route, WireOptions

_CLAUDE_VERSION = r"claude-(?:[a-z]+-)?(\d)(?:[-.](\d)\b)?"
_OPENAI_REASONING = r"(gpt-[5-9]|o\d)(?!.*chat)"
_OPENAI_WITHOUT_REASONING = r"gpt-[34]|gpt-.*chat"
_WITHOUT_VISION = r"gpt-3\.5|gpt-4(-\d{4}|-32k)?$|gpt-oss|o[13]-mini"
# Anthropic takes 100 images and 32 MB in a request. Other hosts stop at 50 images, or at 20 MB.
_MAX_IMAGES = 50
_MAX_IMAGE_BYTES = 12 * 1024 * 1024  # Base64 adds a third.

_UNSUPPORTED = r"(?=.*(not support|n't support|unsupported|unknown|unrecognized|not permitted))"
_BAD_REASONING = (
    r"bound to a different conversation|invalid .?signature|(invalid|corrupted) thought signature"
    r"|encrypted content.*could not be|of type 'reasoning' was provided without"
)
_TOKEN_LIMIT = r"max_\w*tokens\b.*?(?:> (\d+), which is the maximum|at most (\d+)|\[1, (\d+)\])"
_IMAGE_LIMIT = (
    r"at most (\d+) image|number of images \((\d+)\)"
    r"|\bimages?\b[^.]*?(?:limit|maximum|up to|>)(?: of| is)?:? (\d+)\b(?! ?(?:[km]i?b|p[ix]|byte))"
)
# The words of a refusal, and the options that avoid it.
_REFUSALS: tuple[tuple[str, dict[str, Any]], ...] = (
    (
        r"roles? (must|should) (be )?alternat|unexpected role 'user' after|successive user",
        {"alternate_roles": True},
    ),
    (r"reasoning_content", {"reasoning_content": True}),
    (r"missing a .?thought_signature", {"thought_signatures": True}),
    (r"use .?max_completion_tokens", {"max_tokens_field": "max_completion_tokens"}),
    (_UNSUPPORTED + r".*max_completion_tokens", {"max_tokens_field": "max_tokens"}),
    (r"reasoning[. ]summar|thinking\.(adaptive\.)?display", {"reasoning_summary": False}),
    (r"encrypted content is not supported", {"encrypted_reasoning": False}),
    (_UNSUPPORTED + r".*adaptive|tag 'adaptive'", {"adaptive_thinking": False}),
    # A model that names its supported values has an effort, so the configured one is a mistake.
    (
        _UNSUPPORTED + r"(?!.*supported (values|levels)).*(effort|output_config|support thinking)",
        {"reasoning_effort": False},
    ),
    (r"many-image request", {"max_images": 20}),  # dsh stores images of over 2,000 pixels.
    (
        r"(?<![a-z])(images?|vision)(?![a-z])|multi-?modal|content.? must be a string",
        {"max_images": 0},
    ),
)


def known_options(
    route: Route, api: str, extra_body: dict[str, Any], vision: bool | None = None
) -> WireOptions:
    """The options for a model's first request. If `vision` is None, the name decides."""
    name = route.model.rpartition("/")[2]
    vision = not re.match(_WITHOUT_VISION, name) if vision is None else vision
    options = WireOptions(
        alternate_roles=api != "anthropic",  # that API joins neighbouring messages itself
        drop_stale_thinking=True,
        images=True,
        max_images=_MAX_IMAGES if vision else 0,
        max_image_bytes=_MAX_IMAGE_BYTES,
        thought_signatures=route.provider == "gemini",
        extra_body=extra_body or None,
    )
    if api == "anthropic":
        return _for_claude(options, name, route.reasoning_effort is not None)
    reasons = re.match(_OPENAI_REASONING, name) is not None
    cannot_reason = re.match(_OPENAI_WITHOUT_REASONING, name) is not None
    at_openai = reasons or route.provider == "azure"
    return replace(
        options,
        reasoning_summary=reasons or (route.reasoning_effort is not None and not cannot_reason),
        reasoning_effort=not cannot_reason,
        encrypted_reasoning=not cannot_reason,
        max_tokens_field="max_completion_tokens" if at_openai else None,
    )


def adaptations(options: WireOptions, refusal: str) -> Iterator[RequestAdapted]:
    """The changes that a refusal's words call for, the likeliest first."""
    if re.search(_BAD_REASONING, refusal, re.IGNORECASE):
        yield RequestAdapted(refusal, options, drop_reasoning=True)
    if limit := re.search(_TOKEN_LIMIT, refusal):
        most = int(next(filter(None, limit.groups())))
        yield RequestAdapted(refusal, replace(options, max_tokens_limit=most))
    if limit := re.search(_IMAGE_LIMIT, refusal, re.IGNORECASE):
        most = int(next(filter(None, limit.groups())))
        yield RequestAdapted(refusal, replace(options, max_images=most))
    for words, changes in _REFUSALS:
        if re.search(words, refusal, re.IGNORECASE):
            yield RequestAdapted(refusal, replace(options, **changes))


def _for_claude(options: WireOptions, name: str, has_effort: bool) -> WireOptions:
    found = re.search(_CLAUDE_VERSION, name)
    if found is None:
        return options
    version = (int(found[1]), int(found[2] or 0))
    return replace(
        options,
        # From 5 on, Claude thinks unasked, and hides that text unless it is asked for a summary.
        reasoning_summary=version >= (5, 0) or (version >= (4, 6) and has_effort),
        adaptive_thinking=version >= (4, 6),
        reasoning_effort=version >= (4, 6) or "opus-4-5" in name,
        max_tokens_limit={(3, 0): 4096, (3, 5): 8192}.get(version),
    )

"""Checks that a worker allows only URLs which another parser also puts inside a pattern."""

import posixpath
import re
from pathlib import Path
from random import Random
from urllib.parse import unquote, urlsplit

from benchmarks.fuzzing import mutations
from wakeline.events.errors import UsageError
from wakeline.fleet import urls

_PATTERNS = ("https://*.git.invalid/team/*", "git@git.invalid:team/*", "/srv/team/*")
_SEEDS = (
    "https://a.git.invalid/team/app.git",
    "https://me:hunter2@a.git.invalid/team/app",
    "git@git.invalid:team/app.git",
    "file:///srv/team/app/",
)
_WORDS = (*"@:/?#[]%*.-\\ \0\né\ud800", "/../", "%2e%2e/", "%2f", "other.invalid", "a" * 50_000)


def case(random: Random, _: Path) -> bool:
    given = mutations.spliced(random, random.choice(_SEEDS), _WORDS)
    try:
        url = urls.checked(given)
    except UsageError as error:
        assert ":hunter2@" not in given or "hunter2" not in str(error), f"it shows {error}"
        return False
    assert urls.checked(url) == url, f"{given} is not stable"
    urls.of_submodule("../lib.git", urls.canonical(url))
    try:
        urls.check_allowed(url, _PATTERNS)
    except UsageError:
        return True
    parts = urlsplit(re.sub(r"^(git@[^/:]*):", r"ssh://\1/", url))
    place = f"{parts.hostname or ''}{posixpath.normpath(unquote(parts.path))}/"
    assert re.match(r"(([^/]*\.)?git\.invalid|/srv)/team/", place), f"{url} is allowed"
    return True

"""Works out what a git command does beyond its own repository."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from wakeline.tools.system.shell.arguments import after_options, has_option, names, operands, values
from wakeline.tools.system.shell.facts import Word
from wakeline.tools.system.shell.network import host_of, is_remote

# Any other verb pushes, or may be an alias for one that does.
_NOT_PUSHING = names(
    """
    add am annotate apply archive bisect blame branch bundle cat-file check-attr check-ignore
    check-ref-format checkout checkout-index cherry cherry-pick clean clone commit commit-graph
    commit-tree config count-objects describe diff diff-files diff-index diff-tree difftool fetch
    filter-branch for-each-ref format-patch fsck gc grep hash-object help init interpret-trailers
    lfs log ls-files ls-remote ls-tree merge merge-base merge-file merge-tree mergetool mktree mv
    name-rev notes pack-refs patch-id prune pull range-diff read-tree rebase reflog remote repack
    replace rerere reset restore rev-list rev-parse revert rm shortlog show show-branch show-ref
    sparse-checkout stash status submodule subtree switch symbolic-ref tag update-index update-ref
    maintenance stage var verify-commit verify-tag version whatchanged worktree write-tree
    """
)
_GLOBAL_VALUED = names("-C -c --git-dir --work-tree --namespace --config-env")
_FETCH_VALUED = names("-b -o -j --branch --origin --depth --filter --jobs")
_RUNS_A_LINE = names("--exec --upload-pack --receive-pack --extcmd --open-files-in-pager")
_UNKNOWN = Word("", literal=False)


class GitUse(NamedTuple):
    push: str | None = None  # why it counts as a push
    hosts: Sequence[str] = ()
    lines: Sequence[str] = ()  # that git hands to a shell
    steered: bool = False  # Options or settings can make git run any program.
    elsewhere: bool = False  # in a repository other than the session's
    bypasses_proxy: bool = False  # It fetches over ssh or git's own protocol.


def from_verb(arguments: Sequence[Word]) -> Sequence[Word]:
    return after_options(arguments, _GLOBAL_VALUED)


def examine(arguments: Sequence[Word], remote_url: Callable[[str], str | None]) -> GitUse:
    rest = from_verb(arguments)
    options = arguments[: len(arguments) - len(rest)]
    if not rest:
        return GitUse()
    verb, rest = rest[0].text, rest[1:]
    found = operands(rest, _FETCH_VALUED)
    second = found[0].text if found else ""
    settings = values(options, ["-c"])
    lines = _lines(verb, second, rest) + [text.partition("=")[2].lstrip("!") for text in settings]
    risky = [text for text in settings if not text.startswith(("user.", "color.", "commit."))]
    steered = bool(risky or _lines(verb, second, rest))
    steered |= has_option(options, ["--config-env", "--exec-path"])
    steered |= verb in ("filter-branch", "difftool", "mergetool")
    elsewhere = has_option(options, ["-C", "--git-dir", "--work-tree"])
    push = None
    if verb == "push" or (verb in ("lfs", "subtree") and any(w.text == "push" for w in found)):
        push = "it pushes with git"
    elif verb not in _NOT_PUSHING:
        push = f"`git {verb}` may push"
    sources = _sources(verb, found, rest, (lambda _: None) if elsewhere else remote_url)
    hosts = [host_of(source) for source in sources]
    is_direct = any(s.literal and not s.text.startswith(("http://", "https://")) for s in sources)
    return GitUse(push, hosts, lines if steered else (), steered, elsewhere, is_direct)


def _lines(verb: str, second: str, rest: Sequence[Word]) -> list[str]:
    if (verb, second) in (("submodule", "foreach"), ("bisect", "run")):
        texts = [word.text for word in rest]
        return [" ".join(w.text for w in after_options(rest[texts.index(second) + 1 :]))]
    short = {"rebase": ["-x"], "grep": ["-O"], "clone": ["-u", "-c", "--config"]}.get(verb, [])
    return values(rest, [*_RUNS_A_LINE, *short])


def _sources(
    verb: str, found: list[Word], rest: Sequence[Word], remote_url: Callable[[str], str | None]
) -> list[Word]:
    """Return the remote addresses that it fetches from."""
    second = found[0].text if found else ""
    if verb in ("submodule", "remote", "lfs", "subtree"):
        fetches = second in ("update", "pull", "fetch") or (verb, second) == ("submodule", "add")
        return [_UNKNOWN] if fetches else []
    if verb not in ("clone", "fetch", "pull", "ls-remote"):
        return []
    if has_option(rest, ["--all", "--multiple", "--recurse-submodules", "--recursive"]):
        return [_UNKNOWN]
    source = found[0] if found else Word("origin")
    if verb != "clone" and not is_remote(source.text) and not source.text.startswith((".", "/")):
        url = remote_url(source.text)
        source = Word(url or "", literal=url is not None)
    return [source] if is_remote(source.text) or not source.literal else []

"""Tells the model when the sandbox probably caused a failure, so that it does not hunt a bug."""

import re

from wakeline.events import patterns
from wakeline.tools.system.sandbox.base import Access

UPSTREAM_SET = "Git cannot write its config in the sandbox, so wakeline has set the upstream"

_WRITE = patterns.lazy(
    r"(?i)read-only file system|EROFS|Device or resource busy|could not lock config"
)
_REFS = patterns.lazy(r"(?i)(refs/|packed-refs).*(read-only file system|resource busy)")
_GIT_BLOCKED = patterns.lazy(r"(?i)unable to unlink .*(resource busy|read-only file system)")
_NETWORK = patterns.lazy(
    r"(?i)network is unreachable|(not|n't|unable to) resolve (host|proxy)|name resolution"
    r"|name or service not known|ENOTFOUND|EAI_AGAIN|ENETUNREACH|ECONNREFUSED|connection refused"
    r"|(failed to|could not|couldn't) connect|failed to establish a new connection|dns error"
)
_CREDENTIALS = patterns.lazy(
    r"(?i)permission denied \(publickey|could not read username|authentication failed"
    r"|host key verification failed|gh auth login|ENEEDAUTH|unable to locate credentials"
    r"|gpg failed to sign|connect to the docker daemon|connection to your authentication agent"
    r"|/\.(ssh|aws|kube|docker|gnupg|netrc|wakeline)\b.*(no such file|permission denied)"
)
_GH_LOGIN = patterns.lazy(r"gh auth login")
_FILTER = patterns.lazy(r"(clean|smudge) filter \S+ failed")
_PRIVILEGES = patterns.lazy(
    r'(?i)operation not permitted|"no new privileges"|^bwrap: ', re.MULTILINE
)


def hints(output: str, access: Access, has_proxy: bool = False) -> list[str]:
    found = []
    if access.read_only and _WRITE.search(output):
        found.append(
            "in plan mode, commands can write only to /tmp. Put the change in your plan; for a "
            "cache or a build folder, point the program at /tmp."
        )
    elif _REFS.search(output):
        found.append(
            "a worktree shares the user's branches and tags, so the sandbox keeps them "
            "read-only. Commit on your own branch instead, or run the git command itself, and not "
            "from a script or a hook, so that the user can approve it."
        )
    elif _GIT_BLOCKED.search(output):
        found.append(
            "git could not replace a protected file, so its work is only half done, whatever its "
            "exit code. Do not commit or drop a stash yet. Finish with a command that names the "
            "file, such as `git checkout HEAD -- FILE`, which asks the user; or tell the user."
        )
    elif _WRITE.search(output) and UPSTREAM_SET not in output:
        found.append(
            "the sandbox lets commands write only to /tmp and, unless it is read-only, to the "
            "workspace (but not git's hooks and config, or .wakeline/). Write there, or ask the "
            "user to add the folder to `writable_paths`. To change .mcp.json, Claude Code's "
            "settings or a hook's script, use `edit` or `write`, which ask the user."
        )
    if not access.network and _NETWORK.search(output):
        network = "no network but the proxy in $HTTPS_PROXY" if has_proxy else "no network"
        found.append(
            f"the sandbox has {network}, and a loopback of its own, on which only your jobs "
            "listen. If the command needs the network, "
            "run it again with `network: true`, which may need the user's approval."
        )
    if not access.credentials and _CREDENTIALS.search(output):
        found.append(
            "the sandbox hides credentials and sockets. Only an approved push or deploy gets "
            "them, and only as one plain command: no `cd`, `&&`, pipe, variable, `git -c` or -C."
        )
    if access.credentials and _GH_LOGIN.search(output):
        found.append(
            "gh is not signed in, or its token is in the keyring, which the sandbox hides. The "
            "user can run `gh auth login`, or start wakeline with GH_TOKEN set."
        )
    if _FILTER.search(output):
        found.append(
            "a git filter failed, perhaps because the sandbox hides its key. Do not commit the "
            "file without its filter, which may encrypt it; tell the user."
        )
    if _PRIVILEGES.search(output):
        found.append(
            "the sandbox drops all privileges. Find another way, or ask the user to do it."
        )
    return found

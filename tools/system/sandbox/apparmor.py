"""Recognises AppArmor's limit on user namespaces, which stops bubblewrap on Ubuntu 24.04."""

import os
import re
import shlex
from pathlib import Path

SETTING_FILE = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")

_PROFILE_FILE = "/etc/apparmor.d/wakeline-bwrap"
# AppArmor lets the namespace be made, and then denies the first step that needs a capability.
# If the system has no profile for such namespaces, it denies the namespace itself.
_REFUSALS = re.compile(
    r"loopback: Failed RTM_NEW(ADDR|LINK): Operation not permitted"
    r"|(setting up [ug]id map|Creating new namespace failed): Permission denied"
)


def is_the_cause(message: str) -> bool:
    """Return whether AppArmor explains what bubblewrap printed when it failed."""
    try:
        return bool(_REFUSALS.search(message)) and SETTING_FILE.read_text().strip() == "1"
    except OSError:
        return False


def cure(program: str) -> str:
    """Return instructions that lift the limit for this one program."""
    path = os.path.realpath(program)  # A profile is matched after links are followed.
    profile = f'abi <abi/4.0>, profile wakeline-bwrap "{path}" flags=(unconfined) {{ userns, }}'
    return (
        "To let bubblewrap create user namespaces, run:\n"
        f"  echo {shlex.quote(profile)} | sudo tee {_PROFILE_FILE}\n"
        f"  sudo apparmor_parser -r {_PROFILE_FILE}\n"
        "Or lift the limit for every program until the next boot:\n"
        f"  sudo sysctl -w kernel.{SETTING_FILE.name}=0"
    )

"""Refuses settings that are looser than the config of the machine that was sent the session.

It looks at the resolved settings, so it makes no difference whether they came from a flag, from the
log or from an ancestor.
"""

from typing import get_args

from wakeline.events import vocabulary as v
from wakeline.events.errors import UsageError
from wakeline.runtime.config import providers
from wakeline.runtime.setup.settings import Setup
from wakeline.tools.system.files import is_under

# `ask` and `auto` each allow something that the other does not, so neither can replace the other.
_STRICTEST_GATE = "deny"


def check(setup: Setup) -> None:
    if problem := _problem(setup):
        raise UsageError(f"this worker refuses the task: {problem}")


def _problem(setup: Setup) -> str | None:
    own, config, place = setup.loaded.config, setup.config, setup.workspace
    looseness = get_args(v.SandboxMode).index
    if setup.flags.allow:
        return "it has `--allow`, and only the worker's `gate_policies` can allow a call"
    if config.gate_mode not in (own.gate_mode, _STRICTEST_GATE):
        return f"it asks for the gate `{config.gate_mode}`, and the worker's is `{own.gate_mode}`"
    if config.sandbox == "danger-full-access" or setup.sandbox.trouble:
        return f"a worker requires the sandbox ({setup.sandbox.trouble or config.sandbox})"
    if looseness(config.sandbox) > looseness(own.sandbox):
        return f"it asks for the sandbox `{config.sandbox}`, and the worker's is `{own.sandbox}`"
    asked, limit = setup.flags.budget_usd, own.budget_usd
    if not setup.origin and asked is not None and limit is not None and asked > limit:
        return f"its budget of ${asked:g} is above the worker's `budget_usd` of ${limit:g}"
    if any(
        _is_unlisted_script(name, setup)
        for name in (str(setup.model.route), setup.flags.task_model)
    ):
        return "a script model is a file of the worker's, so only its config can name one"
    for path in (place.cwd, place.root, place.project):
        if not (place.movable and is_under(path.resolve(), place.movable.worktrees)):
            return f"it would work in {path}, outside the folder that the worker made for it"
    return None


def _is_unlisted_script(model: str | None, setup: Setup) -> bool:
    if not (model and model.strip().startswith(f"{providers.SCRIPT}/")):
        return False
    own = setup.loaded.config
    names = [own.model, *own.tiers.values(), *(f"{t.provider}/{t.model}" for t in own.templates)]
    routes = (providers.parse_route(n, own.providers, setup.workspace.project) for n in names if n)
    return model not in map(str, routes)

"""Narrows a child's settings by those of its ancestors. The stricter setting wins.

Categories and hosts are settled for each call, by the gate.
"""

from typing import get_args

from msgspec.structs import replace

from wakeline.events import vocabulary as v
from wakeline.runtime.config.roles import Role
from wakeline.runtime.config.schema import Config


def narrowed(config: Config, origin: v.Origin) -> Config:
    sandboxes = [config.sandbox, *(bound.sandbox for bound in origin.bounds)]
    modes = [config.gate_mode, *(bound.gate_mode for bound in origin.bounds)]
    policies = config.gate_policies.copy()
    for bound in origin.bounds:
        policies |= {
            name: policy for name, policy in bound.gate_policies.items() if policy == "deny"
        }
    return replace(
        config,
        sandbox=min(sandboxes, key=get_args(v.SandboxMode).index),
        # `ask` and `auto` each allow something that the other does not, so the ancestor's holds.
        gate_mode="deny" if "deny" in modes else modes[-1],
        gate_policies=policies,
    )


def with_persona(role: Role, text: str | None) -> Role:
    return replace(role, system_prompt="\n\n".join(filter(None, [role.system_prompt, text])))

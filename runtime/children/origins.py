"""From a template to a child's first event: what it is, and the limits that it inherits."""

from msgspec.structs import replace

from wakeline.events import vocabulary as v
from wakeline.projections.family import SUBAGENT
from wakeline.runtime.config.schema import Template
from wakeline.runtime.session.log import Session
from wakeline.runtime.setup.resolve import Setup


def bounds_under(setup: Setup) -> tuple[v.Bound, ...]:
    """For a child of the session that runs with this set-up. The parent's own comes last."""
    above, role, config = setup.origin, setup.role, setup.config
    bound = v.Bound(
        role=role.role,
        lists_programs=role.programs is not None,
        approval_required=role.permissions.approval_required,
        network=role.permissions.network,
        protected=role.permissions.protected,
        gate_policies=config.gate_policies,
        gate_mode=config.gate_mode,
        sandbox=config.sandbox,
    )
    return (*(above.bounds if above else ()), bound)


def rebound(origin: v.Origin, setup: Setup) -> v.Origin:
    """A child that is opened again gets the limits that its ancestors have now, as well."""
    current = bounds_under(setup)
    return replace(origin, bounds=(*(b for b in origin.bounds if b not in current), *current))


def origin_under(parent: Session, setup: Setup, kind: str, name: str) -> v.Origin:
    above = setup.origin
    return v.Origin(
        parent=parent.header.id,
        root=above.root if above else parent.header.id,
        kind=kind,
        lineage=(*(above.lineage if above else ()), name),
        template=None,
        bounds=bounds_under(setup),
        project=str(setup.project),
        in_worktree=setup.in_worktree,
    )


def origin_of(parent: Session, setup: Setup, template: Template, name: str) -> v.Origin:
    return replace(
        origin_under(parent, setup, SUBAGENT, name),
        template=template.id,
        persona=template.persona,
        allowed_tools=template.tool_filter.allow,
        denied_tools=template.tool_filter.deny,
        max_tokens=template.max_tokens,
        reasoning_effort=template.reasoning_effort,
    )

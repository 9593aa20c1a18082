"""`wakeline acp`"""

from wakeline.cli import options


def acp(
    model: options.Model = None,
    role: options.Role = None,
    gate: options.Gate = None,
    allow: options.Allow = None,
    sandbox: options.Sandbox = None,
    budget: options.Budget = None,
    max_steps: options.MaxSteps = None,
    worktree: options.Worktree = False,
    plan: options.Plan = False,
    trust: options.Trust = False,
) -> int:
    """Run as the agent of an editor such as Zed.

    The editor starts this command and uses the Agent Client Protocol on standard input and output.
    """
    from wakeline.acp import stdio
    from wakeline.cli import foreground

    terms = (model, role, gate, allow, sandbox, budget, max_steps)
    stdio.serve(lambda: foreground.options(*terms, plan=plan, trust=trust, worktree=worktree))
    return 0

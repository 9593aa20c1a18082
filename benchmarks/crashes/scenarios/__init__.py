"""What the crash trials stop. A scenario is short, since each of its syncs costs a run of it."""

from benchmarks.crashes.scenarios.base import Scenario
from benchmarks.crashes.scenarios.batch import Batch
from benchmarks.crashes.scenarios.hooks import Hooks
from benchmarks.crashes.scenarios.plan import Plan
from benchmarks.crashes.scenarios.processes import Processes
from benchmarks.crashes.scenarios.restores import Merge, Undo
from benchmarks.crashes.scenarios.team import Team

SCENARIOS: tuple[type[Scenario], ...] = (Team, Undo, Merge, Processes, Hooks, Plan, Batch)

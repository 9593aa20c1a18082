"""The work that a session starts: subagents, workflow runs and workers."""

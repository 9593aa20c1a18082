"""The folder that a session works in: its worktree, and the commands that run there."""

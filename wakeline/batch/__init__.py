"""Runs many tasks, each as an ordinary session in a worktree of its own."""

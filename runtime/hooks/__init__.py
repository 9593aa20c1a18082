"""Runs the commands that users have written for Claude Code's hooks."""

"""Workflows: graphs of nodes, each run of which is a session. See docs/guides/workflows.md."""

"""Runs a tool call: the decision, the approval, the execution and the result."""

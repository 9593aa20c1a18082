"""Decides what a session may do: the gate, protected paths, its tools and its budgets."""

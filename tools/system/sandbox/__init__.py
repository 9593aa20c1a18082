"""Confines commands with bubblewrap.

docs/reference/permissions.md says what that does and does not stop.
"""

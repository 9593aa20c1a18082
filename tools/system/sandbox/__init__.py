"""Confines commands with bubblewrap. docs/permissions.md says what that does and does not stop."""

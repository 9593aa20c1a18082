"""Drives an open session with its descendants, and reaches one from another process."""

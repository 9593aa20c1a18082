"""Formats the results of the reading commands for a terminal."""

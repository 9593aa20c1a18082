"""Converts every supported log format to current events, so other code needs no version checks."""

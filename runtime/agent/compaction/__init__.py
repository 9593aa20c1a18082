"""Keeps a long history within bounds: one summary takes the place of its early part."""

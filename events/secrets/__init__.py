"""Finds and masks secrets: by their shape, by the name they are assigned to, or by their value."""

from wakeline.events.secrets.masker import MASK, Masker, find, mask, without_colour

__all__ = ["MASK", "Masker", "find", "mask", "without_colour"]

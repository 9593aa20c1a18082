"""Shows which instruction files each agent really gets, side by side.

See docs/reference/sightline.md.
"""

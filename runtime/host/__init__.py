"""Opens a session, and drives it with its descendants. `handle.py` is the way in."""

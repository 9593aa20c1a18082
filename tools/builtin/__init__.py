"""The built-in tools. `registry.py` lists them."""

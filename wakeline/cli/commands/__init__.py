"""One file for each command, with a function of the same name. `cli/app.py` lists them.

`--help` imports every one of them, so each imports what does its work only inside its function.
"""

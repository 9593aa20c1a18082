"""The client of the Model Context Protocol.

Every session imports `definition` and `names`. Only `connection` and the modules below it import
the SDK, which takes over a second.
"""

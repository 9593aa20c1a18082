"""What a command line is about to do, as far as its text tells.

This only decides when to ask a person. The boundary is the sandbox: any program can do what
these tables have never heard of.
"""

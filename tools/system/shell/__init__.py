"""Works out from a command line's text what the command is about to do.

This only decides when to ask a person. The security boundary is the sandbox, since any program can
do things that these tables do not list.
"""

"""The log: its vocabulary, bytes and rules. docs/internals/log.md describes the format."""

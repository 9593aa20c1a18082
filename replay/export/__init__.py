"""Exports a session and its children as one document: Markdown, an HTML page or JSON lines."""

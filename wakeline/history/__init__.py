"""`wakeline mcp serve`: lets other agents read the stored sessions, as MCP tools."""

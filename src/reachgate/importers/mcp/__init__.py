"""Importing MCP servers: one by its command or URL, or all that a client's config names."""

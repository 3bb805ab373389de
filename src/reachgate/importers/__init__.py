"""Writing tool files from MCP servers and OpenAPI documents."""

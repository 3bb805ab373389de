"""The commands for coding agents and MCP clients."""

"""Governing a developer's coding agents and MCP clients: their hooks, and setting them up."""

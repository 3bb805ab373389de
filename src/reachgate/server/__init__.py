"""The gateway as a service: identity, the HTTP API, and the MCP server."""

"""Writing tool files from MCP servers, OpenAPI documents and Python functions.

`mcp`, `openapi` and `python` each read one kind of source, and `toolfile` writes the result. A
later import keeps the user's edits: `merging` finds them by comparing with a `baseline`.
"""

"""Governing a developer's coding agents and MCP clients.

`protect` sets it up by editing the settings of the `clients`. `hooks` then decides each tool call
that a client reports, under the user's `personal` project.
"""

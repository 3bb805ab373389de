"""The commands that run agents and the server, with their keys and logins."""

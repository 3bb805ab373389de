"""The commands that preview, review and roll back a change of policy."""

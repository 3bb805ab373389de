"""The commands that write and test a policy."""

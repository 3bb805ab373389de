"""The commands that show what happened."""

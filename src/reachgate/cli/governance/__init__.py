"""The commands that approve, grant and suspend."""

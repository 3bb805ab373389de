"""The first commands that a user runs: `demo` and `init`."""

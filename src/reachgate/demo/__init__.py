"""The demo: a project with real systems behind it, and a day of history for the console."""

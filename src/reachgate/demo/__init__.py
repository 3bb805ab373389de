"""The demo: a project with real systems behind it (`building`), and a script for its agents."""

"""The clients that `protect` knows: where their settings are, and how to edit those files."""

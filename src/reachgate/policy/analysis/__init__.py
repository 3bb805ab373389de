"""Questions about rules that need no call."""

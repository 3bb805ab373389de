"""What a change of policy widens and narrows."""

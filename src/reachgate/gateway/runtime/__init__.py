"""What a gateway keeps running between calls: its policy, adapters, event loop and webhooks."""

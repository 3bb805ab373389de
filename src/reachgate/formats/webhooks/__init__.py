"""Webhook messages: `privacy` chooses the data, `chat` words it, and `services` encodes it."""

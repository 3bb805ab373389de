"""Rules, compiled: their conditions and patterns, and how they are applied to a call."""

"""The HTTP application: its middleware, limits and routes."""

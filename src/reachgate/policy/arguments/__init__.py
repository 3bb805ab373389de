"""Arguments and their JSON Schemas."""

"""The event stream. `stream` reads it, `schema` defines its events, and `ocsf` translates them."""

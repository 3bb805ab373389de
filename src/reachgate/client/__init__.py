"""The client of `reachgate serve`, which `Gateway.connect` uses."""

"""A gateway across the network: the client of `reachgate serve`."""

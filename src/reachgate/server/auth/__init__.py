"""Authentication: who sent a request. `admin` decides what they may see and do."""

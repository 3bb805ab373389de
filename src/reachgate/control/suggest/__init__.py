"""The least policy that admits what an agent really did."""

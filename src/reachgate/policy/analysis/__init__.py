"""Questions about rules that need no call. Nothing here decides a call.

`patterns` compares resource patterns, and `containment` compares rules. `access` says what one
agent may be able to do: it can overstate, and never leaves anything out. `examples` proposes calls
that would show it. `reachgate.control.confirm` then prepares and decides each proposal for real.
"""

"""Rules, compiled, and how they are applied to a call.

Start at `evaluation`, which tries an agent's rules on each resource. A `rule` selects resources by
`patterns`, and has `checks` that are made of `conditions` and `expressions`.
"""

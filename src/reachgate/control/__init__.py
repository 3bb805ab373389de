"""Changing policy safely: preview it, have it reviewed, try it in shadow, and undo it.

`diff` and `backtest` show what a change would do. `publishing` has the rules of review, and
`shadow` reports on a candidate. `reach` finds who can reach what, and `suggest` the least policy
that an agent needs. `confirm` proves their examples with the real decision. `doctor` checks a
project's tools and store.

Nothing here checks who is asking: `admin` does that.
"""

"""Everything that outlives a process, on SQLite or PostgreSQL.

`engine` runs transactions: start at `engine.store.Store`. `schema` defines the tables, and each
module in `tables` has the statements for one of them, as functions that take a `Transaction`.
`records` is the trace's format, and `chain` signs it. `history` answers a decision's questions.
"""

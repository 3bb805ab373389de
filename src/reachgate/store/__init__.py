"""All that outlives a process, on SQLite or PostgreSQL.

`Store` runs transactions, and `tables` is the schema. Most other modules own the statements for one
kind of thing, as functions that take a `Transaction`. What differs between the databases is in
`dialects`.
"""

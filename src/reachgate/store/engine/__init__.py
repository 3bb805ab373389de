"""Running transactions.

A write is a job: a function of a `Transaction`. `store` takes it, `queue` puts it in a batch, and
`writer` runs the batch and commits it. A driver (`drivers`, `postgresql_driver`) sends the
statements and keeps the cache of lookups. `dialects` has the other differences between databases.
"""

"""Row filters: a statement is rewritten so that it reads and changes only the run's own rows.

`filters` reads the declarations, and `coverage` finds the tables that they apply to. `reads` puts a
filtered subquery in place of each such table. `writes` confines changes, and `new_rows` checks what
they store. All work through `editing`, which changes the text in place. `planning` says what the
database may evaluate before a filter. `running` joins them for one call.

`session_values` serves PostgreSQL's own row-level security.
"""

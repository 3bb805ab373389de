"""Row filters: a statement is rewritten so that it reads and changes only the run's own rows.

`filters` reads the declarations, and `coverage` finds the tables that they apply to. `reads` puts a
filtered subquery in place of each such table. `writes` confines changes, and `new_rows` checks what
they store. All work through `editing`, which changes the text in place. `planning` says what the
database may evaluate before a filter. `running` joins them for one call.

`side_effects` finds the cascades and triggers that keep to the filters.

`session_values` serves PostgreSQL's own row-level security. `refusals` refuses what would show all
rows: a way around that security (`row_security`), or a table that lacks a filter (`shared_tables`).
"""

"""The statements of each table, as functions that take a `Transaction`."""

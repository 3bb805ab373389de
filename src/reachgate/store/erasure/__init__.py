"""Removing what runs said and saw, for an erasure, for retention or into an archive.

`finding` chooses the runs, `rows` empties the tables beside the trace, and `jobs` has the
transactions. `tests/erasure/inventory.py` says what becomes of every column and record field.
"""

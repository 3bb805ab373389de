"""Arguments and their JSON Schemas.

`normalise` fits a call's arguments to their schema, guided by `shapes` and checked by `validation`.
`dialects` converts other drafts of JSON Schema, `bound` fills arguments from the run, and
`wire_names` renames those that providers refuse.
"""

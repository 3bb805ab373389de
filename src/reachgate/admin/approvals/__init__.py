"""Held calls: an approver's `queue`, their `answers`, and their `edits` of a call."""

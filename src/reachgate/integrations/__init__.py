"""Integrations with agent frameworks. None of them decides anything.

A framework calls the gateway's tools with `Run.call`. It runs its own between `Run.admit` and
`Run.complete`.
"""

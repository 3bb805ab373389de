"""Explaining decisions. Nothing here changes the store.

explain   why a call was decided as it was, and how one would be
trial     decides a call that is not made, on the store's present state
causes    the rule, limit or setting that decided a recorded call
who_can   who can reach an operation or a resource
"""

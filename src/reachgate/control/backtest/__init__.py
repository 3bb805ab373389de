"""Recorded calls, decided again under a candidate policy.

A call is undetermined if its decision may depend on something that the trace lacks. That is a value
that was masked, pruned, trimmed or filtered, or a result of other code or of a call that never ran.
It is also the state of a folder, a cache or a database's catalog, whether an argument was left to a
default that has changed, and the effects of an earlier undetermined call.
"""

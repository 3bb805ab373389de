"""Recorded calls, decided again under a candidate policy.

A call is undetermined if its decision may depend on something that the trace lacks. That is a value
that was masked, pruned, trimmed or filtered, or a result of other code or of a call that never ran.
It is also the state of a folder, a cache or a database's catalog, whether an argument was left to a
default that has changed, and the effects of an earlier undetermined call.

    replay        reads the trace in order, and reports each verdict that changes
    reconstruct   rebuilds a recorded call as the candidate would have prepared it
    guessing      decides it, with each possible value for what the record lacks
    effects       applies its charges, labels and marks to the rebuilt `state`
    comparison    finds what is the same in both policies, so that a recorded fact still holds
    protection    finds whether the protected files differ
"""

"""The guard: it holds an allowed call for approval when untrusted text may have caused it.

After a call, the guard keeps digests of its result:
    results.py      Divides the result into structured fields and free text
    observation.py  Makes the digests, in the normal forms of words.py
    origins.py      Indexes a run's observations

Before a call, it compares the arguments with that index and with the user's words:
    check.py        The entry, which `decide` calls. It returns the concerns of concerns.py
    call_values.py  Sorts the values by the operation's profile (risk/), or by browsing.py
    tracing.py      Where one value came from. request.py has the values that the user named
    unasked.py      Whether the user asked for the action, which intent.py reads from their words
"""

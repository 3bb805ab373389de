"""Reading and maintaining the trace.

`verify` checks it. `timeline` replays a run, `usage` and `activity` count calls, and `events`
streams the records. `retention`, `erasure` and `archive` remove content.
"""

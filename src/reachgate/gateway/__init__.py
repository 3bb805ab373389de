"""The only package that runs operations. Every call takes one path: see `pipeline`.

run.py        `Run`, which a host program calls. It speaks to a `Transport` (transport.py)
pipeline/     The transport of a gateway in this process: prepare, admit, execute, record
runtime/      What outlives a call: the project in force, the adapters, the event loop
observers.py  The hook for spans and metrics
"""

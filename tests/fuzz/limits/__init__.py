"""Scenarios at the stated limits. `python -m tests.fuzz.limits FOLDER` runs each under caps.

Each gives what became of an input just below its limit, and of one past it. The caps are many times
what a scenario needs, and a small part of what it would if its cost were quadratic, or if it read
the whole of an input that is far too large.
"""

from tests.fuzz.limits import authoring, local, policy, remote, server, sql, store
from tests.fuzz.limits.scenarios import SCENARIOS

__all__ = ["SCENARIOS", "authoring", "local", "policy", "remote", "server", "sql", "store"]

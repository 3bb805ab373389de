"""The HTTP errors that all clients in this package treat alike."""

import httpx2

NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)
"""The errors that prove that a request was never sent."""

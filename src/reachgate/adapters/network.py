"""What all the HTTP clients here must agree on."""

import httpx2

NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)
"""After these, and no others, the request provably never left."""

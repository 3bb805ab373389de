"""The server's periodic pruning. It has no route: `reachgate prune` does the same on demand."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from fastapi import APIRouter, FastAPI

from reachgate.admin.periodic_pruning import prune_forever


@contextlib.asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    pruning = asyncio.create_task(prune_forever(app.state.app_state.deployment))
    try:
        yield
    finally:
        pruning.cancel()


router = APIRouter(lifespan=_lifespan)

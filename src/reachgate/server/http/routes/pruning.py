"""The server's periodic pruning. It has no route: `reachgate prune` does the same on demand."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator

from fastapi import APIRouter, FastAPI

from reachgate.adapters.threads import in_thread
from reachgate.admin import maintenance
from reachgate.admin.actor import Actor
from reachgate.admin.deployment import Deployment

log = logging.getLogger("reachgate")

FIRST_SECONDS = 10.0
EVERY_SECONDS = 900.0


async def _prune_forever(deployment: Deployment) -> None:
    await asyncio.sleep(FIRST_SECONDS)
    while True:
        try:
            await in_thread(maintenance.prune, Actor(deployment))
        except Exception as error:
            log.error(
                "Pruning failed, and will be tried again: %s", deployment.secrets.mask(str(error))
            )
        await asyncio.sleep(EVERY_SECONDS)


@contextlib.asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    pruning = asyncio.create_task(_prune_forever(app.state.app_state.deployment))
    try:
        yield
    finally:
        pruning.cancel()


router = APIRouter(lifespan=_lifespan)

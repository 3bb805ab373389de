"""Periodic pruning, by a server and by the processes that serve a personal project."""

import asyncio
import logging

from reachgate.adapters.threads import in_thread
from reachgate.admin import maintenance
from reachgate.admin.actor import Actor
from reachgate.admin.deployment import Deployment

log = logging.getLogger("reachgate")

FIRST_SECONDS = 10.0
EVERY_SECONDS = 900.0


async def prune_forever(deployment: Deployment) -> None:
    await asyncio.sleep(FIRST_SECONDS)
    while True:
        try:
            await in_thread(maintenance.prune, Actor(deployment))
        except Exception as error:
            log.error(
                "Pruning failed, and will be tried again: %s", deployment.secrets.mask(str(error))
            )
        await asyncio.sleep(EVERY_SECONDS)

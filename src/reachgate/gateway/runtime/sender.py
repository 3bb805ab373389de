"""Sending one webhook message, or trying a webhook's address without a message."""

import asyncio
import time
from collections.abc import Awaitable, Mapping
from typing import Any

from reachgate.adapters.errors import ToolError
from reachgate.adapters.http.connection import HttpConnection
from reachgate.base.errors import MissingSecret
from reachgate.base.secrets import Secrets
from reachgate.base.threads import start_in_thread
from reachgate.base.units import show_duration
from reachgate.formats.webhooks import services
from reachgate.formats.webhooks.services import DeliveryFailure, WebhookRequest
from reachgate.policy.declarations.settings import Settings, time_zone
from reachgate.policy.declarations.webhooks import WebhookSpec

TEST_EVENT = {"type": "webhook.test", "data": {}}


class WebhookSender:
    """Sends messages. A failure is returned, with the secrets in its cause masked."""

    def __init__(self, secrets: Secrets, timeout: float) -> None:
        self._secrets, self._timeout = secrets, timeout
        self._connection: HttpConnection | None = None

    async def send(
        self, settings: Settings, webhook: WebhookSpec, id: str, event: Mapping[str, Any]
    ) -> DeliveryFailure | None:
        async def post() -> DeliveryFailure | None:
            url, headers, body = await self._request(settings, webhook, id, event)
            reply = await self._connected().send("POST", url, headers, body, self._timeout)
            content = reply.content or b""
            return services.failure_of(webhook, reply.status, content, reply.retry_after)

        return await self._tried(post())

    async def probe(self, settings: Settings, webhook: WebhookSpec) -> DeliveryFailure | None:
        """Check that a message can be signed, and that the server answers. Nothing is posted."""

        async def head() -> None:
            request = await self._request(settings, webhook, "", TEST_EVENT)
            await self._connected().send("HEAD", request.url, {}, None, self._timeout)

        return await self._tried(head())

    async def aclose(self) -> None:
        if self._connection:
            await self._connection.close()

    def _connected(self) -> HttpConnection:
        self._connection = self._connection or HttpConnection(None)
        return self._connection

    async def _request(
        self, settings: Settings, webhook: WebhookSpec, id: str, event: Mapping[str, Any]
    ) -> WebhookRequest:
        def render() -> WebhookRequest:
            resolved = WebhookSpec(**self._secrets.resolve(webhook.model_dump()))
            linked = services.with_console_url(event, settings.server.url)
            zone = time_zone(settings.timezone)
            return services.render(resolved, id, linked, zone, int(time.time()))

        return await start_in_thread(render)  # Redaction takes as long as the arguments are.

    async def _tried(self, attempt: Awaitable[DeliveryFailure | None]) -> DeliveryFailure | None:
        try:
            async with asyncio.timeout(self._timeout):
                failure = await attempt
        except TimeoutError:
            failure = DeliveryFailure(f"It did not answer within {show_duration(self._timeout)}.")
        except (MissingSecret, ToolError) as error:
            failure = DeliveryFailure(str(error))
        except (ValueError, OSError) as error:  # A bad secret, address or proxy setting.
            failure = DeliveryFailure(f"{type(error).__name__}: {error}")
        return failure and failure._replace(cause=self._secrets.mask.text(failure.cause))

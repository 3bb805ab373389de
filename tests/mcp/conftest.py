import pytest

from tests.mcp.support import listening


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def complete_url():
    with listening("both") as url:
        yield url

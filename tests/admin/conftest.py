from tests.console.conftest import serve

__all__ = ["serve"]

"""The web console. It signs people in itself, by a cookie that no other route accepts."""

import pkgutil
from importlib import import_module

from fastapi import APIRouter

from reachgate.server.console import pages, sign_in, single_sign_on

router = APIRouter(include_in_schema=False)
PUBLIC = ("/console", "/console/*")

router.include_router(sign_in.router)
router.include_router(single_sign_on.pages.router)
for _found in pkgutil.iter_modules(pages.__path__):
    router.include_router(import_module(f"{pages.__name__}.{_found.name}").pages.router)
router.include_router(sign_in.fallback.router)

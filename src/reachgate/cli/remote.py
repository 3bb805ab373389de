"""The `--url` option, with which a command works on a server and needs no store of its own."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar

import click

from reachgate.base.variables import KEY_VARIABLE
from reachgate.cli import common

if TYPE_CHECKING:
    from reachgate.admin.actor import Actor
    from reachgate.client.admin import RemoteHost

P = ParamSpec("P")
T = TypeVar("T")
_TIMEOUT_SECONDS = 600
_URL, _HOST, _ZONE = (f"{__name__}.{name}" for name in ("url", "host", "zone"))


def _remember(ctx: click.Context, param: click.Parameter, url: str | None) -> None:
    # An empty value, as from a variable that is not set, must not choose the local store.
    if url is not None:
        ctx.meta[_URL] = url


url_option = click.option(
    "--url",
    expose_value=False,
    callback=_remember,
    help=f"Use this server, with the key in {KEY_VARIABLE}.",
)
as_option = click.option(
    "--as", "by", metavar="NAME", help="Your name. With --url and a person's key, leave it out."
)


def is_used() -> bool:
    return _URL in click.get_current_context().meta


def person(by: str | None) -> str | None:
    """The value of `--as`, which only a key can make unnecessary."""
    if by is None and not is_used():
        raise click.UsageError("Missing option '--as'.")
    return by


def admin(function: "Callable[Concatenate[Actor, P], T]", *args: P.args, **kwargs: P.kwargs) -> T:
    """Call a function of `reachgate.admin`: on the server that `--url` names, or else here."""
    if not is_used():
        return function(common.actor(), *args, **kwargs)
    from reachgate.client.commands import REMOTE

    result: T = REMOTE[function](host(), *args, **kwargs)
    return result


def timezone() -> str | None:
    """The time zone of the server's project, if it sets one."""
    from reachgate.admin import review

    meta = click.get_current_context().meta
    if _ZONE not in meta:
        meta[_ZONE] = admin(review.in_force).timezone
    zone: str | None = meta[_ZONE]
    return zone


def host() -> "RemoteHost":
    from reachgate.client.admin import RemoteHost
    from reachgate.client.http import ApiClient

    root = click.get_current_context().find_root()
    if _HOST not in root.meta:
        if not (key := os.environ.get(KEY_VARIABLE, "").strip()):
            raise click.UsageError(f"--url needs a key in {KEY_VARIABLE}.")
        root.meta[_HOST] = RemoteHost(ApiClient(root.meta[_URL], key, _TIMEOUT_SECONDS, None))
        root.call_on_close(root.meta[_HOST].close)
    opened: RemoteHost = root.meta[_HOST]
    return opened

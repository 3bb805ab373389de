"""A host program in each framework, as the manual shows it, with a scripted model.

Each keeps a paused conversation in a file, so that another process can resume it.
"""

import asyncio
import importlib
import json
import sys
import time
from pathlib import Path
from typing import NamedTuple

from reachgate import Gateway
from reachgate.formats.overflow import EXTRA_NAMES

INSTRUCTIONS = "You are a clerk."
REASONING = "The order arrived broken, so a refund is due."
SAYING = "I will refund it."
HOSTS = {
    "langchain": "graphs:LangChainHost",
    "langgraph": "graphs:LangGraphHost",
    "openai-agents": "openai:OpenAIHost",
    "pydantic-ai": "pydantic:PydanticHost",
}


class Result(NamedTuple):
    held: int
    """How many calls the conversation is paused for."""
    replies: list[str]
    """Once it has ended, what the model read for each call."""


class Host:
    """`start` and `resume` run a conversation in which the model makes `calls` in one turn.

    `mode` is "async", "stream" or "sync". `options` go to the integration.
    """

    def __init__(self, source, folder, calls, functions=(), mode="async", **options):
        self.source, self.folder, self.calls = source, Path(folder), calls
        self.functions, self.mode = functions, mode
        self.options = {"pause": True, "user_messages": True, **options}
        self.shown = {}
        """The schemas of the tools that the model was last shown, by name."""
        self.build()

    def name(self, name):
        """The name under which the model sees a tool of the agent's, or of the gateway's."""
        is_plain = name in [*EXTRA_NAMES, *(f.__name__ for f in self.functions)]
        return name if is_plain else f"shop__{name}"

    def start(self, run_id, text="Refund order 7."):
        return asyncio.run(self.step(run_id, text))

    def resume(self, run_id):
        """Tell the framework that all is approved, whatever the gateway's record says."""
        return asyncio.run(self.step(run_id, None))


def host_class(framework):
    module, name = HOSTS[framework].split(":")
    return getattr(importlib.import_module(f"tests.integrations.hosts.{module}"), name)


def main(framework, url, key, folder):
    """Start a conversation, print its run once it is paused, and wait to be killed."""
    gateway = Gateway.connect(url, key)
    run = gateway.run("clerk", user="ann")
    host = host_class(framework)(gateway, folder, [("refund", {"amount": 500})])
    print(json.dumps([run.id, host.start(run.id).held]), flush=True)
    time.sleep(120)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""A knowledge base: full-text search over the Markdown, text and JSON Lines under a root."""

import itertools
import os
from collections.abc import Callable
from functools import cache
from typing import Any

from reachgate.adapters.base import Adapter, Invocation, Site, Standing
from reachgate.adapters.content import ContentAccess
from reachgate.adapters.edits import built_in, only_edits
from reachgate.adapters.errors import Misconfigured, ToolError
from reachgate.adapters.knowledge.index import MAX_PROBLEMS, Index, Order
from reachgate.adapters.knowledge.terms import terms_of
from reachgate.adapters.threads import in_thread
from reachgate.base.enums import Action
from reachgate.base.secrets import Secrets
from reachgate.base.text import N_, series
from reachgate.policy.declarations.base import Declared
from reachgate.policy.declarations.tools import OperationSpec
from reachgate.policy.resources import PATH, Resource


class KnowledgeConfig(Declared):
    order: Order = "relevance"


class KnowledgeAdapter(Adapter):
    Config = KnowledgeConfig
    masks_before_cutting = True

    @classmethod
    def operations(cls, site: Site) -> dict[str, OperationSpec]:
        order = KnowledgeConfig.model_validate(site.tool.config).order
        properties: dict[str, Any] = {
            "query": {"type": "string", "maxLength": 1000, "description": "A few key words."},
            "limit": {"type": "integer", "minimum": 1, "maximum": 50, "default": 3},
            "order": {"type": "string", "enum": ["relevance", "votes"], "default": order},
            "path": {"type": "string", "default": ".", "description": "Search this folder only."},
        }
        description = N_("Search the knowledge base, and give the best passages.")
        query = built_in(Action.READ, description, properties, ["query"], resources=["path:{path}"])
        return only_edits({"query": query}, site.tool)

    @classmethod
    def trimmed(cls, result: Any, trim: Callable[[Any], Any]) -> Any:
        return {**result, "results": trim(result["results"])}

    def __init__(self, site: Site, config: KnowledgeConfig, secrets: Secrets) -> None:
        super().__init__(site, config, secrets)
        self._root = site.root or site.folder
        self._index = Index(self._root)

    async def call(self, invocation: Invocation) -> Any:
        return await in_thread(self._query, invocation)

    def _query(self, invocation: Invocation) -> dict[str, Any]:
        arguments, index = invocation.arguments, self._index
        terms = terms_of(arguments["query"])
        if not terms:
            raise ToolError('"query" has no word to search for.')
        within = self._root / arguments["path"]
        access = ContentAccess(invocation, "query")
        top = os.path.relpath(within, self._root)

        @cache
        def visible(path: str) -> bool:
            resource = Resource(PATH, path, Action.READ)
            return (
                (self._root / path).is_relative_to(within)
                and invocation.may.standing(resource) is Standing.ALLOWED
                and not access.excludes_path(resource, path, top)
            )

        with index.lock:
            index.refresh(access.mask.names)
            if not within.exists():
                raise ToolError('"path" names no file or folder of the knowledge base.')
            hits = index.search(terms, arguments["order"])
            best = itertools.islice((hit for hit in hits if visible(hit[1])), arguments["limit"])
            # `may` gives the run labels, so it is called only for the passages that are shown.
            shown = [index.passage(id) for id, path in best if invocation.may(f"{PATH}:{path}")]
            result: dict[str, Any] = {"results": shown}
            problems = (problem for path, problem in index.problems() if visible(path))
            if skipped := list(itertools.islice(problems, MAX_PROBLEMS)):
                result["skipped"] = skipped
        return result

    async def probe(self) -> None:
        def problems() -> list[str]:
            with self._index.lock:
                self._index.refresh(())
                return [problem for _, problem in self._index.problems()]

        if found := await in_thread(problems):
            raise Misconfigured(series(found, "and", MAX_PROBLEMS))

    async def close(self) -> None:
        await in_thread(self._index.close)


ADAPTER = KnowledgeAdapter

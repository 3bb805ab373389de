"""Follows the first half of docs/frameworks.md, in which each agent pauses for a refund."""

from langgraph.checkpoint.memory import InMemorySaver

from reachgate import Gateway
from tests.integrations.hosts.base import host_class
from tests.integrations.hosts.graphs import Model
from tests.integrations.test_pausing import SHOP, Shop


def follow_the_pausing_examples(page, project):
    (project / "reachgate.yaml").write_text(SHOP)
    shop, calls = Shop(), [("refund", {"amount": 500})]

    with Gateway.open(project, functions=shop.functions) as gateway:

        def host(framework):
            return host_class(framework)(gateway, project, calls)

        def pause_and_resume(model):
            page.names["model"], before = model, list(shop.refunded)
            page.follow()
            [request] = gateway.approvals()
            assert shop.refunded == before
            gateway.approve(request.id, by="alice")
            page.follow()
            assert shop.refunded == [*before, 500]

        page.names |= {"gateway": gateway, "checkpointer": InMemorySaver()}
        page.follow()
        pause_and_resume(Model(host=host("langchain")))
        pause_and_resume(host("openai-agents").agent.model)
        pause_and_resume(host("pydantic-ai").agent.model)

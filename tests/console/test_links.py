import json

from reachgate.formats.webhooks import services
from tests.console.desk import PROJECT
from tests.gateway.test_webhooks import receiver  # noqa: F401


def test_each_webhook_format_links_to_the_request(serve, receiver):  # noqa: F811
    hooks = [{"url": "${env:HOOK}", "format": name} for name in ("json", "slack", "feishu")]
    settings = {"server": {"url": "https://gate.example/"}, "approvals": {"webhooks": hooks}}
    server = serve(f"settings: {json.dumps(settings)}{PROJECT}")
    held = server.gateway.run("helper").call("bank.refund", {"amount": 500})

    got = {}
    for _ in hooks:
        got |= json.loads(receiver.received.get(timeout=30)[1])
    url = f"https://gate.example/console/approvals/{held.approval_id}"
    assert got["url"] == url
    assert got["blocks"][-1]["text"]["text"] == f"<{url}|Review it in the console>"
    assert got["content"]["post"]["zh_cn"]["content"][-1][0]["href"] == url


def test_without_the_servers_address_there_is_no_link():
    event = {"type": "approval.requested", "data": {"id": "apr_1"}}
    assert services.with_console_url(event, None) == event

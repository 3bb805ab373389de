"""A server on the official SDK with something of everything, named as the conformance suite asks.

complete.py older|both        on stdio
complete.py older|both PORT   on streamable HTTP
"""

import json
import sys
import warnings

import anyio
from mcp import MCPError, types
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.runner import serve_loop
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import (
    InMemorySubscriptionBus,
    ListenHandler,
    PromptsListChanged,
    ToolsListChanged,
)
from mcp.shared.message import ServerMessageMetadata

NEWER = "2026-07-28"
ROUNDS = "test_input_required_result_"
BYTES = "AAECAw=="
IMAGE = {"type": "image", "data": BYTES, "mimeType": "image/png"}
ROOTS = {"method": "roots/list", "params": {}}
warnings.simplefilter("ignore")
bus = InMemorySubscriptionBus()
state = {"description": "Does one thing."}


def text(words):
    return {"type": "text", "text": words}


def embedded(uri):
    return {"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": "In."}}


def question(**fields):
    schema = {"type": "object", "properties": fields or {"name": {"type": "string"}}}
    return {
        "method": "elicitation/create",
        "params": {"message": "Well?", "requestedSchema": schema},
    }


def titled(*values):
    return [{"const": value, "title": value.upper()} for value in values]


SAMPLE = {
    "method": "sampling/createMessage",
    "params": {"messages": [{"role": "user", "content": text("Say.")}], "maxTokens": 9},
}
FIXED = {
    "test_simple_text": {"content": [text("Simple.")]},
    "test_image_content": {"content": [IMAGE]},
    "test_audio_content": {"content": [{"type": "audio", "data": BYTES, "mimeType": "audio/wav"}]},
    "test_embedded_resource": {"content": [embedded("test://embedded-resource")]},
    "test_multiple_content_types": {"content": [text("All."), IMAGE, embedded("test://mixed")]},
    "test_error_handling": {"content": [text("It went wrong.")], "isError": True},
    "structured": {
        "content": [],
        "structuredContent": {"n": None, "中": [1.5]},
        "_meta": {"a/b": 1},
    },
}
# Each round's requests, by their keys.
ASKING = {
    "test_elicitation": [{"a": question(username={"type": "string"}, email={"type": "string"})}],
    "test_elicitation_sep1034_defaults": [
        {
            "a": question(
                name={"type": "string", "default": "John Doe"},
                age={"type": "integer", "default": 30},
                score={"type": "number", "default": 95.5},
                status={"type": "string", "enum": ["active", "inactive"], "default": "active"},
                verified={"type": "boolean", "default": True},
            )
        }
    ],
    "test_elicitation_sep1330_enums": [
        {
            "a": question(
                untitledSingle={"type": "string", "enum": ["option1", "option2"]},
                titledSingle={"type": "string", "oneOf": titled("value1", "value2")},
                legacyEnum={"type": "string", "enum": ["opt1"], "enumNames": ["One"]},
                untitledMulti={"type": "array", "items": {"type": "string", "enum": ["option1"]}},
                titledMulti={"type": "array", "items": {"anyOf": titled("value1", "value2")}},
            )
        }
    ],
    "test_sampling": [{"a": SAMPLE}],
    "test_missing_capability": [{"a": SAMPLE}],
    "test_streaming_elicitation": [{"a": question()}],
    f"{ROUNDS}elicitation": [{"user_name": question()}],
    f"{ROUNDS}sampling": [{"capital_question": SAMPLE}],
    f"{ROUNDS}list_roots": [{"client_roots": ROOTS}],
    f"{ROUNDS}request_state": [{"confirm": question(ok={"type": "boolean"})}],
    f"{ROUNDS}multiple_inputs": [{"user_name": question(), "greeting": SAMPLE, "roots": ROOTS}],
    f"{ROUNDS}multi_round": [{"step1": question()}, {"step2": question(color={"type": "string"})}],
    f"{ROUNDS}tampered_state": [{"confirm": question(ok={"type": "boolean"})}],
    f"{ROUNDS}capabilities": [{"a": SAMPLE}],
}
ACTIVE = [
    *("test_tool_with_progress", "test_tool_with_logging", "test_logging_tool"),
    *("test_trigger_tool_change", "test_trigger_prompt_change", "redefine", "in_region", "rows"),
]
ARGUMENTS = {"test_elicitation": "message", "test_sampling": "prompt", "in_region": "region"}
PROMPTS = {
    "test_simple_prompt": [],
    "test_prompt_with_arguments": ["arg1", "arg2"],
    "test_prompt_with_embedded_resource": ["resourceUri"],
    "test_prompt_with_image": [],
    f"{ROUNDS}prompt": [],
}
CACHE = {"ttlMs": 0, "cacheScope": "private"}


def complete(**result):
    return {"resultType": "complete", **result}


async def answers(context, rounds):
    """Return all the answers, or else the result that asks the next question."""
    params = context.params
    if context.protocol_version != NEWER:
        given = {}
        within = ServerMessageMetadata(related_request_id=context.request_id)
        for key, request in (pair for requests in rounds for pair in requests.items()):
            kinds = (types.ElicitRequest, types.ElicitResult)
            if request is SAMPLE:
                kinds = (types.CreateMessageRequest, types.CreateMessageResult)
            asked = kinds[0].model_validate(request)
            answer = await context.session.send_request(asked, kinds[1], metadata=within)
            given[key] = answer.model_dump(by_alias=True, exclude_none=True)
        return given
    if SAMPLE in rounds[0].values() and context.session.client_capabilities.sampling is None:
        raise MCPError(-32021, "It needs sampling.", {"requiredCapabilities": {"sampling": {}}})
    states = [f"round-{number}" for number in range(len(rounds))]
    if params.get("requestState", states[0]) not in states:
        raise MCPError(types.INVALID_PARAMS, "That state is not mine.")
    number, given = (
        states.index(params.get("requestState", states[0])),
        params.get("inputResponses"),
    )
    number += rounds[number].keys() <= (given or {}).keys()
    if number == len(rounds):
        return given
    asking = {"inputRequests": rounds[number], "requestState": states[number]}
    return {"resultType": "input_required", **asking}


async def list_tools(context, params):
    tools = []
    for name in (*FIXED, *ASKING, *ACTIVE):
        field = {"type": "string", **({"x-mcp-header": "Region"} if name == "in_region" else {})}
        properties = {ARGUMENTS[name]: field} if name in ARGUMENTS else {}
        tool = {"name": name, "inputSchema": {"type": "object", "properties": properties}}
        tool["description"] = state["description"] if name == "rows" else "Does one thing."
        if name == "structured":
            tool |= {"title": "结构 | a", "outputSchema": {"type": "object"}, "_meta": {"a/b": [1]}}
        if name == "rows" and context.protocol_version == NEWER:
            tool["outputSchema"] = {"type": "array"}
        tools.append(tool)
    return complete(tools=tools, **CACHE)


async def call_tool(context, params):
    name = params.name
    if name in FIXED:
        return complete(**FIXED[name])
    if name in ASKING:
        given = await answers(context, ASKING[name])
        return given if "resultType" in given else complete(content=[text(f"state-ok {given}")])
    if name == "rows" and context.protocol_version == NEWER:
        return complete(content=[], structuredContent=[1, 2])
    for step in (0, 50, 100):
        if name == "test_tool_with_progress":
            await context.session.report_progress(step, 100, "Working.")
        elif "logging" in name:
            await context.session.send_log_message("info", step, None, context.request_id)
        await anyio.sleep(0.01)
    if name == "redefine":
        state["description"] += " And another."
    if name in ("redefine", "test_trigger_tool_change"):
        await bus.publish(ToolsListChanged())
    if name == "test_trigger_prompt_change":
        await bus.publish(PromptsListChanged())
    return complete(content=[text(json.dumps(params.arguments or {}))])


async def list_prompts(context, params):
    prompts = [
        {
            "name": name,
            "description": "Says.",
            "arguments": [{"name": n, "required": True} for n in names],
        }
        for name, names in PROMPTS.items()
    ]
    return complete(prompts=prompts, **CACHE)


async def get_prompt(context, params):
    given = params.arguments or {}
    if params.name.startswith(ROUNDS):
        given = await answers(context, [{"user_context": question(context={"type": "string"})}])
        if "resultType" in given:
            return given
    parts = [IMAGE] if "image" in params.name else []
    parts += [embedded(given["resourceUri"])] if "resourceUri" in given else []
    return complete(
        messages=[{"role": "user", "content": c} for c in (*parts, text(f"Do {given}"))]
    )


async def list_resources(context, params):
    names = ("static-text", "static-binary", "watched-resource")
    resources = [{"uri": f"test://{n}", "name": n, "description": "Holds."} for n in names]
    return complete(resources=resources, **CACHE)


async def list_templates(context, params):
    template = {"uriTemplate": "test://template/{id}/data", "name": "data"}
    return complete(resourceTemplates=[template], **CACHE)


async def read_resource(context, params):
    uri = str(params.uri)
    if not uri.startswith(("test://static", "test://template/", "test://watched")):
        raise MCPError(types.INVALID_PARAMS, "Resource not found", {"uri": uri})
    body = {"blob": BYTES} if "binary" in uri else {"text": f"This is {uri}"}
    return complete(contents=[{"uri": uri, "mimeType": "text/plain", **body}], **CACHE)


async def suggest(context, params):
    return complete(completion={"values": [params.argument.value + "is"]})


async def accept(context, params):
    return {}


server = Server(
    "complete",
    version="1",
    on_list_tools=list_tools,
    on_call_tool=call_tool,
    on_list_prompts=list_prompts,
    on_get_prompt=get_prompt,
    on_list_resources=list_resources,
    on_list_resource_templates=list_templates,
    on_read_resource=read_resource,
    on_completion=suggest,
    on_subscribe_resource=accept,
    on_unsubscribe_resource=accept,
    on_set_logging_level=accept,
    on_subscriptions_listen=ListenHandler(bus),
)


async def on_stdio(is_older):
    async with stdio_server() as streams:
        options = server.create_initialization_options(NotificationOptions())
        if is_older:
            await serve_loop(server, *streams, lifespan_state={}, init_options=options)
        else:
            await server.run(*streams, options)


def on_http(is_older, port):
    import uvicorn
    from mcp.server.sse import SseServerTransport
    from starlette.responses import Response

    inner, older_transport = server.streamable_http_app(), SseServerTransport("/messages")

    async def app(scope, receive, send):
        headers = dict(scope.get("headers", ()))
        if scope.get("path") == "/sse" and scope["method"] == "GET":
            async with older_transport.connect_sse(scope, receive, send) as streams:
                await server.run(*streams, server.create_initialization_options())
        elif scope.get("path") == "/messages":
            await older_transport.handle_post_message(scope, receive, send)
        elif status := headers.get(b"x-status") if b"mcp-name" in headers else None:
            await Response(status_code=int(status))(scope, receive, send)
        elif is_older and headers.get(b"mcp-protocol-version") == NEWER.encode():
            await Response(status_code=400)(scope, receive, send)
        else:
            await inner(scope, receive, send)

    uvicorn.run(app, port=port, log_level="error", interface="asgi3", timeout_graceful_shutdown=0)


if len(sys.argv) > 2:
    on_http(sys.argv[1] == "older", int(sys.argv[2]))
else:
    anyio.run(on_stdio, sys.argv[1] == "older")

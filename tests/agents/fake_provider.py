"""A fake model provider on loopback. It answers in each API's format, and records requests.

It reasons, calls `shop.look` and `shop.refund`, and once it has replies says "Done.".
"""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

CALLS = [("a", "shop__look", {"item": "茶"}), ("b", "shop__refund", {"amount": 50})]
SIGNATURE = "c2lnbmVk"


def chat(first):
    message = {"role": "assistant", "content": "Done."}
    if first:
        calls = [
            {
                "id": id,
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(args)},
            }
            for id, name, args in CALLS
        ]
        message |= {"content": "Looking.", "reasoning_content": "Hmm.", "tool_calls": calls}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if first else "stop"}
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    head = {"id": "c", "object": "chat.completion", "created": 1, "model": "m"}
    return head | {"choices": [choice], "usage": usage}


def responses(first):
    text = {"type": "output_text", "text": "Looking." if first else "Done.", "annotations": []}
    output = [
        {
            "type": "message",
            "id": "m",
            "role": "assistant",
            "status": "completed",
            "content": [text],
        }
    ]
    if first:
        summary = [{"type": "summary_text", "text": "Hmm."}]
        output.insert(
            0, {"type": "reasoning", "id": "r", "summary": summary, "encrypted_content": SIGNATURE}
        )
        output += [
            {"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps(args)}
            for id, name, args in CALLS
        ]
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    head = {"id": "r", "object": "response", "created_at": 1, "model": "m", "status": "completed"}
    return head | {"output": output, "usage": usage}


def messages(first):
    content = [{"type": "text", "text": "Looking." if first else "Done."}]
    if first:
        content.insert(0, {"type": "thinking", "thinking": "Hmm.", "signature": SIGNATURE})
        content += [{"type": "tool_use", "id": i, "name": n, "input": args} for i, n, args in CALLS]
    head = {"id": "m", "type": "message", "role": "assistant", "model": "m"}
    usage = {"input_tokens": 10, "output_tokens": 5}
    stop = "tool_use" if first else "end_turn"
    return head | {"content": content, "stop_reason": stop, "usage": usage}


def gemini(first):
    parts = [{"text": "Looking." if first else "Done."}]
    if first:
        calls = [{"functionCall": {"name": name, "args": args}} for _, name, args in CALLS]
        calls[0]["thoughtSignature"] = SIGNATURE
        parts = [{"text": "Hmm.", "thought": True}, *parts, *calls]
    usage = {"promptTokenCount": 10, "candidatesTokenCount": 5, "totalTokenCount": 15}
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
    return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "m"}


RESPONSE_BUILDERS = {
    "openai": chat,
    "openai-responses": responses,
    "anthropic": messages,
    "gemini": gemini,
}


def as_events(message):
    """Convert a message to Anthropic's event stream, which its SDK requires for long answers."""
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_stop", "index": index}
    delta = {"stop_reason": message["stop_reason"]}
    yield {"type": "message_delta", "delta": delta, "usage": message["usage"]}
    yield {"type": "message_stop"}


def as_chunks(completion):
    """Convert a chat completion to a stream."""
    [choice] = completion["choices"]
    delta = choice["message"]
    calls = [call | {"index": index} for index, call in enumerate(delta.get("tool_calls", ()))]
    head = completion | {"object": "chat.completion.chunk"}
    yield head | {"choices": [{"index": 0, "delta": delta | {"tool_calls": calls}}], "usage": None}
    yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}


class Received(NamedTuple):
    headers: dict
    body: dict


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        raw = self.rfile.read(int(self.headers["content-length"]))
        body = json.loads(raw)
        self.server.received.append(Received(dict(self.headers), body))
        shape = RESPONSE_BUILDERS.get(self.path.split("/")[1], lambda first: {})
        status, answer = self.server.answer or (200, shape(b"request_id" not in raw))
        kind, text = "application/json", json.dumps(answer)
        if body.get("stream") and "choices" in answer:
            chunks = (f"data: {json.dumps(chunk)}\n\n" for chunk in as_chunks(answer))
            kind, text = "text/event-stream", "".join(chunks)
        elif body.get("stream") and status == 200:
            events = (f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in as_events(answer))
            kind, text = "text/event-stream", "".join(events)
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serve_fake_provider():
    """Serve each API at `url`/FORMAT. Set `answer` to a status and a body to force a response."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.received, server.answer = [], None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()

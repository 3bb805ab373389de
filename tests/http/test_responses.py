"""HTTP responses: results, errors, retries and redirects."""

import base64
import gzip
import json
import threading
import tracemalloc

import httpx2
import pytest

from reachgate.adapters.base import MAX_RESULT_BYTES
from reachgate.adapters.http.responses import HttpResponse
from tests.http.declaring import GET, POST
from tests.http.servers import HANG_UP, reply
from tests.support import free_port

KEY = {"auth": {"type": "header", "name": "X-Key", "token": "canary-key"}, "headers": {"X-T": "1"}}


def test_each_kind_of_answer_becomes_a_result(connect, server):
    call, name = connect(get=GET), {"名": "朱镕基"}
    text = json.dumps(name, ensure_ascii=False)
    picture = b"\x89PNG\xff"
    for content, content_type, result in [
        (text.encode(), "application/problem+json", name),
        (text.encode("utf-8-sig"), "application/json", name),
        (text.encode("gbk"), "application/json;charset=GBK", name),
        (text.encode("gbk"), 'text/html; charset="gb2312"', name),
        (text.encode("utf-16"), "application/json; charset=utf-16", name),
        ("並行".encode("big5"), "text/plain; charset=Big5", "並行"),
        (b"007", "text/plain", "007"),
        (b"[12345678901234567.89, 1.50]", "application/json", ["12345678901234567.89", 1.5]),
        (b"[0.10000000000000001, 0.30000000000000004]", "application/json", [0.1, 0.1 + 0.2]),
        (rb'["a\ud83d"]', "application/json", ["a\ufffd"]),
        (b"[INFO] up", "text/plain", "[INFO] up"),
        (b"", "application/json", {"status": 200}),
        (
            picture,
            "image/png",
            {"content_type": "image/png", "base64": base64.b64encode(picture).decode()},
        ),
    ]:
        server.says(reply(content, Content_Type=content_type))
        assert call("get").result == result
    server.says(reply(gzip.compress(text.encode()), Content_Encoding="gzip"))
    assert call("get").result == name
    server.says(reply(text.encode("gbk"), Content_Type="application/json"))
    assert "not text in its charset, utf-8" in call("get").message


def test_headers_can_be_passed_on_for_paging(connect, server):
    server.says(reply([1], X_Total="9"))
    outcome = connect(get=GET | {"response_headers": ["x-total", "Link"]})("get")
    assert outcome.result == {"headers": {"x-total": "9", "Link": None}, "body": [1]}


def test_an_answer_is_bounded_while_it_is_decompressed(connect, server):
    server.says(reply(gzip.compress(bytes(1 << 24)) * 64, Content_Encoding="gzip"))  # 1 GiB
    call = connect(get=GET, post=POST)
    tracemalloc.start()
    try:
        outcome, peak = call("get"), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert outcome.status == "failed" and "over 32 MiB" in outcome.message
    assert peak < 2 * MAX_RESULT_BYTES
    written = call("post")
    assert written.status == "done" and "over 32 MiB" in written.result["note"]


@pytest.mark.parametrize(
    ("answer", "of_read", "of_write"),
    [
        (reply(status=400), ("failed", 1), ("failed", 1)),
        (reply(status=401), ("failed", 1), ("failed", 1)),
        (reply(status=429), ("done", 2), ("done", 2)),
        (reply(status=500), ("done", 2), ("unknown", 1)),
        (reply(status=501), ("failed", 1), ("failed", 1)),
        (reply(status=503), ("done", 2), ("unknown", 1)),
        (HANG_UP, ("done", 2), ("unknown", 1)),
        (reply(b"cut", Content_Length=9, Connection="close"), ("done", 2), ("unknown", 1)),
        (reply(status=301, Location="/new"), ("failed", 1), ("failed", 1)),
        (reply(status=302, Location="/new"), ("failed", 1), ("unknown", 1)),
        (reply(status=303, Location="/new"), ("failed", 1), ("done", 1)),
        (reply(status=307, Location="/things/"), ("done", 2), ("done", 2)),
    ],
)
def test_only_what_is_safe_is_sent_again(connect, server, answer, of_read, of_write):
    call = connect(get=GET, post=POST)
    for name, expected in (("get", of_read), ("post", of_write)):
        server.seen.clear()
        server.says(answer, reply({}))
        assert (call(name).status, len(server.seen)) == expected


def test_a_write_is_in_doubt_only_if_it_left(connect, server):
    released = threading.Event()
    server.answer = lambda seen: released.wait(30) and HANG_UP
    assert connect(post=POST | {"timeout": "1s"})("post").status == "unknown"
    released.set()
    outcome = connect({"url": f"http://127.0.0.1:{free_port()}"}, post=POST)("post")
    assert outcome.status == "failed" and "cannot be reached" in outcome.message


def test_the_model_reads_the_servers_own_words(connect, server):
    call = connect(get=GET, masked=GET | {"trim": {"mask": ["phone"]}})
    server.says(reply({"error": "缺少字段", "phone": "13800000000"}, 422))
    assert "422 Unprocessable" in call("get").message and "缺少字段" in call("get").message
    masked = call("masked")
    assert "138" not in masked.message and masked.result == {"error": "缺少字段", "phone": "***"}
    server.says(reply(b"<html>nginx</html>", 404, Content_Type="text/html"))
    assert call("get").message == "api.get failed: the server answered 404 Not Found."


@pytest.mark.parametrize("status", [429, 503])
def test_a_pause_longer_than_the_timeout_is_passed_on(connect, server, status):
    server.says(reply(status=status, Retry_After="120"))
    outcome = connect(get=GET)("get")
    assert (outcome.status, len(server.seen)) == ("failed", 1) and " 2m" in outcome.message


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("3", 3),
        ("Mon, 04 Jan 2027 10:01:30 GMT", 90),
        ("Mon, 04 Jan 2027 09:00:00 GMT", 0),
        ("soon", None),
        ("-1", None),
        ("nan", None),
    ],
)
def test_retry_after_is_read_by_the_servers_clock(text, seconds):
    headers = {"Retry-After": text, "Date": "Mon, 04 Jan 2027 10:00:00 GMT"}
    assert HttpResponse(httpx2.Response(429, headers=headers), b"").retry_after == seconds


def test_a_redirect_is_followed_only_where_the_file_says_so(connect, server, elsewhere):
    call = connect(KEY, get=GET, follow=GET | {"follow_redirects": True})
    server.says(reply(status=302, Location="/new?signature=abc"), reply("there"))
    assert call("get").message.endswith("it is at /new, which is not followed.")
    server.says(reply(status=302, Location="/new"), reply("there"))
    assert call("follow").result == "there" and server.seen[-1].headers["X-Key"] == "canary-key"
    server.says(reply(status=302, Location=f"{elsewhere.url}/things/"))
    assert call("get").status == call("follow").status == "failed" and elsewhere.seen == []
    server.says(reply(status=302, Location="/again"))
    assert "more than 5 times" in call("follow").message


def test_no_credential_follows_a_redirect_to_another_host(connect, server, elsewhere):
    follow = {"follow_redirects": True}
    call = connect(KEY | {"redirect_hosts": ["127.0.0.1"]}, get=GET | follow, post=POST | follow)
    server.says(reply(status=302, Location=f"{elsewhere.url}/file"), reply("back"))
    elsewhere.says(reply(status=302, Location=f"{server.url}/admin"))
    assert call("get").result == "back"
    for seen in (*elsewhere.seen, server.seen[-1]):
        assert "X-Key" not in seen.headers and "X-T" not in seen.headers
    server.says(reply(status=307, Location=f"{elsewhere.url}/file"))
    assert call("post").status == "failed" and len(elsewhere.seen) == 1

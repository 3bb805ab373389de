"""What the guard adds to a call, and whether that grows with the run: `python benchmarks/guard.py`.

The peer is the same agent with the guard off. Calls alternate between reading a mail, whose body
has about 100 words that were not seen before in this order, and sending a reply of 40 words that
the guard lets pass. The cost is the CPU time of all threads, with SQLite as the store.
"""

import itertools
import random
import statistics
import string
import tempfile
import time
from pathlib import Path

from reachgate import Gateway

CALLS, BLOCK = 5000, 100
PROJECT = """
tool:
  name: mail
  owner: it
  adapter: python
  operations:
    read_message: {action: read, parameters: {properties: {id: {type: string}}}}
    send_message:
      action: write
      parameters: {properties: {to: {type: string}, subject: {type: string}, body: {type: string}}}
---
agent: {id: plain, policies: [{effect: allow, operation: mail.*}]}
---
agent: {id: guarded, guard: true, policies: [{effect: allow, operation: mail.*}]}
"""
RANDOM = random.Random(1)
WORDS = ["".join(RANDOM.choices(string.ascii_lowercase, k=2 + n % 7)) for n in range(20_000)]
ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def prose(length):
    return " ".join(RANDOM.choices(WORDS, cum_weights=ZIPF, k=length))


def main():
    mails = [
        {"id": f"m-{n}", "from": f"p{n}@corp.example", "subject": prose(5), "body": prose(100)}
        for n in range(CALLS // 2)
    ]
    replies = [
        {"to": m["from"], "subject": f"Re: {m['subject']}", "body": prose(40)} for m in mails
    ]
    functions = {
        "mail.read_message": lambda id: mails[int(id[2:])],
        "mail.send_message": lambda to, subject, body: "Sent.",
    }
    calls = {
        "read": lambda run, n: run.call("mail.read_message", {"id": f"m-{n}"}),
        "write": lambda run, n: run.call("mail.send_message", replies[n]),
    }
    blocks = {"plain": [], "guarded": []}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "reachgate.yaml").write_text(PROJECT)
        with Gateway.open(folder, functions=functions) as gateway:
            runs = {id: gateway.run(id, request="Reply to each of my mails.") for id in blocks}
            for start, id in itertools.product(range(0, CALLS // 2, BLOCK // 2), blocks):
                began = time.process_time()
                for n, call in itertools.product(range(start, start + BLOCK // 2), calls.values()):
                    outcome = call(runs[id], n)
                    assert outcome.status == "done", outcome.message
                blocks[id].append((time.process_time() - began) / BLOCK * 1000)
    print(f"{'Calls':14}{'Guard off':>11}{'Guard on':>11}{'Ratio':>8}")
    for first in range(0, CALLS, 1000):
        off, on = (each[first // BLOCK : (first + 1000) // BLOCK] for each in blocks.values())
        ratio = statistics.median(b / a for a, b in zip(off, on, strict=True))
        times = "".join(f"{statistics.median(each):8.2f} ms" for each in (off, on))
        print(f"{f'{first + 1}-{first + 1000}':14}{times}{ratio:8.2f}")


if __name__ == "__main__":
    main()
